{{/* What a server has in common with the pod that checks its configuration. */}}
{{- define "glovebox.pod" -}}
# A Service named glovebox would add variables that look like settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
imagePullSecrets:
  {{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "glovebox.container" -}}
{{- $provider := upper .Values.model.provider -}}
image: {{ include "glovebox.image" (list . "server") | quote }}
env:
  {{- $plain := dict
    "GLOVEBOX_CONFIG_DIR" "/config"
    "GLOVEBOX_DATA_DIR" "/data/server"
    "GLOVEBOX_PUBLIC_URL" (include "glovebox.url" .)
    "GLOVEBOX_MODEL" .Values.model.name
    (printf "%s_BASE_URL" $provider) .Values.model.baseUrl
    "GLOVEBOX_LOGIN_ISSUER" .Values.login.issuer
    "GLOVEBOX_LOGIN_CLIENT_ID" .Values.login.clientId
    "GLOVEBOX_LOGIN_ALLOW" (join "," .Values.login.allow)
    "GLOVEBOX_LOGIN_ADMINS" (join "," .Values.login.admins)
    "GLOVEBOX_LOGIN_SCOPES" (join " " .Values.login.scopes) }}
  {{- range $name, $value := $plain }}{{ if $value }}
  - { name: {{ $name }}, value: {{ toJson $value }} }
  {{- end }}{{ end }}
  {{- $secret := dict
    (printf "%s_API_KEY" $provider) .Values.model.keySecret
    "GLOVEBOX_LOGIN_CLIENT_SECRET" .Values.login.clientSecret
    "GLOVEBOX_DATABASE_URL" .Values.database.urlSecret
    "GLOVEBOX_ENCRYPTION_KEY" .Values.encryptionKeySecret
    "GLOVEBOX_BLOBS_KEY_ID" .Values.blobs.accessKeyIdSecret
    "GLOVEBOX_BLOBS_KEY" .Values.blobs.secretAccessKeySecret
    "GLOVEBOX_METRICS_TOKEN" .Values.serviceMonitor.tokenSecret }}
  {{- range $name, $reference := $secret }}{{ if $reference.name }}
  - { name: {{ $name }}, valueFrom: { secretKeyRef: {{ toJson $reference }} } }
  {{- end }}{{ end }}
  {{- range .Values.env }}
  - {{ toJson . }}
  {{- end }}
envFrom: {{ toJson .Values.envFrom }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
volumeMounts:
  - { name: config, mountPath: /config }
  - { name: data, mountPath: /data }
  - { name: tmp, mountPath: /tmp }
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
