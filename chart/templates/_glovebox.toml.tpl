{{/* The user's part stands between the keys of the top level and the tables, so it may have both. */}}
{{- define "glovebox.toml" -}}
drain_timeout = "{{ int .Values.drainSeconds }}s"
{{- if .Values.encryptionKeySecret.name }}
encryption_key = { env = "GLOVEBOX_ENCRYPTION_KEY" }
{{- end }}

{{ .Values.config | trimPrefix "\ufeff" | replace "\r\n" "\n" }}

{{- with .Values.blobs }}{{ if .bucket }}

[blobs]
{{- include "glovebox.keys" (pick . "bucket" "prefix" "endpoint" "region") }}
{{- if .accessKeyIdSecret.name }}
access_key_id = { env = "GLOVEBOX_BLOBS_KEY_ID" }
secret_access_key = { env = "GLOVEBOX_BLOBS_KEY" }
{{- end }}
{{- end }}{{ end }}

[sandboxes.default]
backend = "kubernetes"
namespace = {{ include "glovebox.sandboxNamespace" . | toJson }}
image = {{ include "glovebox.image" (list . "sandbox-pod") | toJson }}
image_pull_secrets = {{ toJson .Values.image.pullSecrets }}
{{- with .Values.sandboxes }}
warm_pods = {{ int .warmPods }}
start_timeout = "{{ int .startTimeoutSeconds }}s"
max_per_user = {{ int .maxPerUser }}
max_total = {{ int .maxTotal }}
requests = {{ include "glovebox.table" .requests }}
node_selector = {{ include "glovebox.table" .nodeSelector }}
pod_annotations = {{ include "glovebox.table" .podAnnotations }}
tolerations = [{{ range .tolerations }}{{ include "glovebox.table" . }}, {{ end }}]
{{- include "glovebox.keys" (dict "memory" .memory "cpus" .cpus "disk" .disk "processes" .processes "checkpoints" .checkpoints) }}
{{- include "glovebox.keys" (dict "cold_after" .coldAfter "reap_after" .reapAfter "max_kept" .maxKept) }}
{{- include "glovebox.keys" (dict "storage_class" .storageClass "runtime_class" .runtimeClass) }}
{{- end }}
{{ end }}
