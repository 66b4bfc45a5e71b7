{{- define "glovebox.selector" -}}
app.kubernetes.io/name: glovebox
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "glovebox.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "glovebox.selector" . | nindent 2 }}
{{- end }}

{{- define "glovebox.sandboxNamespace" -}}
{{ .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Name) }}
{{- end }}

{{- define "glovebox.image" -}}
{{- $top := first . -}}
{{- $repository := required "Set image.repository to where the images `server` and `sandbox-pod` are." $top.Values.image.repository -}}
{{ $repository }}/{{ last . }}:{{ $top.Values.image.tag | default $top.Chart.AppVersion }}
{{- end }}

{{- define "glovebox.url" -}}
{{- if .Values.publicUrl }}{{ trimSuffix "/" .Values.publicUrl }}
{{- else if .Values.ingress.host }}https://{{ .Values.ingress.host }}
{{- else }}http://127.0.0.1:8080
{{- end }}
{{- end }}

{{/* Not empty if a server keeps nothing on its own disk. */}}
{{- define "glovebox.isStateless" -}}
{{- if and .Values.database.urlSecret.name .Values.blobs.bucket .Values.encryptionKeySecret.name }}yes{{ end }}
{{- end }}

{{- define "glovebox.checkValues" -}}
{{- if and (gt (int .Values.replicas) 1) (not (include "glovebox.isStateless" .)) }}
{{- fail "Several servers need database.urlSecret.name, blobs.bucket and encryptionKeySecret.name." }}
{{- end }}
{{- with .Values.login }}
{{- if and (or .issuer .clientId .allow) (not (and .issuer .clientId .allow)) }}
{{- fail "An identity provider needs login.issuer, login.clientId and login.allow." }}
{{- end }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not .Values.serviceMonitor.tokenSecret.name) }}
{{- fail "The ServiceMonitor needs serviceMonitor.tokenSecret.name." }}
{{- end }}
{{- if contains "[sandboxes.default]" .Values.config }}
{{- fail "The chart writes [sandboxes.default]. Take it out of config, and use the values under sandboxes." }}
{{- end }}
{{- if eq (include "glovebox.sandboxNamespace" .) .Release.Namespace }}
{{- fail "Sandboxes need a namespace of their own. Change sandboxes.namespace." }}
{{- end }}
{{- end }}

{{/* A map as an inline table of TOML. A string in JSON is one in TOML too. */}}
{{- define "glovebox.table" -}}
{{- $pairs := list }}
{{- range $key, $value := . }}
{{- $pairs = append $pairs (printf "%s = %s" (toJson $key) (toJson (ternary (int $value) (toString $value) (eq $key "tolerationSeconds")))) }}
{{- end -}}
{ {{ join ", " $pairs }} }
{{- end }}

{{/* Those entries of a map that are not empty, as lines of TOML. */}}
{{- define "glovebox.keys" -}}
{{- range $key, $value := . }}{{ if $value }}
{{ $key }} = {{ toJson $value }}
{{- end }}{{ end }}
{{- end }}
