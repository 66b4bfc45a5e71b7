{{- $namespace := include "glovebox.sandboxNamespace" . | quote }}
{{- if .Values.sandboxes.createNamespace }}
# It outlasts the release, since its volumes hold people's work.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
---
# A pod can connect to nothing, not even to DNS. The servers make the connections that pass the gate.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
  namespace: {{ $namespace }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
          podSelector:
            matchLabels:
              {{- include "glovebox.selector" . | nindent 14 }}
      ports: [{ port: 8081 }]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
  namespace: {{ $namespace }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [get, list, create, delete] }
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
  - { apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, create, patch, delete] }
  - { apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
  namespace: {{ $namespace }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .Release.Name }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }} }
