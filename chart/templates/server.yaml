{{- include "glovebox.checkValues" . }}
{{- $isStateless := include "glovebox.isStateless" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
data:
  glovebox.toml: |
    {{- include "glovebox.toml" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # With a volume, the old server must be gone before the new one starts.
  strategy:
    {{- if $isStateless }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "glovebox.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "glovebox.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "glovebox.toml" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      terminationGracePeriodSeconds: {{ add (int .Values.drainSeconds) 20 }}
      {{- include "glovebox.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "glovebox.selector" . | nindent 14 }}
      containers:
        - name: server
          {{- include "glovebox.container" . | nindent 10 }}
          args: {{ concat (list "serve" "--listen" "0.0.0.0:8080") .Values.extraArgs | toJson }}
          ports:
            - { name: http, containerPort: 8080 }
          # A server first tries a sandbox's pod, and an upgrade may migrate the database.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          # Requests keep coming until every proxy has heard that the pod is going.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
      volumes:
        - { name: config, configMap: { name: {{ .Release.Name | quote }} } }
        - { name: tmp, emptyDir: {} }
        {{- if $isStateless }}
        - { name: data, emptyDir: {} }
        {{- else }}
        - { name: data, persistentVolumeClaim: { claimName: {{ .Release.Name | quote }} } }
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "glovebox.selector" . | nindent 6 }}
{{- if not $isStateless }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .Values.persistence.size }} }
{{- end }}
