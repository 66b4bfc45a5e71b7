apiVersion: v1
kind: Service
metadata:
  {{- include "glovebox.metadata" . | nindent 2 }}
spec:
  # While the only server finishes its turns, people must still be able to answer their approvals.
  publishNotReadyAddresses: {{ not (include "glovebox.isStateless" .) }}
  selector:
    {{- include "glovebox.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
{{- with .Values.ingress }}{{ if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "glovebox.metadata" $ | nindent 2 }}
  # For nginx, which would end a quiet WebSocket after a minute, and refuse attachments above 1 MB.
  {{- $usual := dict
    "nginx.ingress.kubernetes.io/proxy-read-timeout" "3600"
    "nginx.ingress.kubernetes.io/proxy-send-timeout" "3600"
    "nginx.ingress.kubernetes.io/proxy-body-size" "0"
    "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
    "nginx.org/client-max-body-size" "0"
    "nginx.org/websocket-services" $.Release.Name }}
  annotations: {{ mergeOverwrite $usual .annotations | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - { hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }} }
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ quote $.Release.Name }}, port: { name: http } }
{{- end }}{{ end }}
{{- with .Values.networkPolicy.serverPeers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "glovebox.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "glovebox.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports: [{ port: 8080 }]
    # A server checks that the sandboxes' own policy keeps them from it, so this one must not.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ include "glovebox.sandboxNamespace" $ | quote }}
{{- end }}
{{- with .Values.serviceMonitor }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "glovebox.metadata" $ | nindent 2 }}
    {{- range $name, $value := .labels }}
    {{ quote $name }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "glovebox.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: {{ toJson .tokenSecret }}
{{- end }}{{ end }}
