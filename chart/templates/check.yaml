{{- if .Values.checkBeforeUpgrade }}
# A mistake in the configuration, or an image that is not there, fails the upgrade before any server is stopped.
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-check" .Release.Name | quote }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    config: {{ include "glovebox.toml" . | toJson }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "glovebox.pod" . | nindent 2 }}
  containers:
    - name: check
      {{- include "glovebox.container" . | nindent 6 }}
      args: [check]
  volumes:
    - name: config
      downwardAPI:
        items:
          - { path: glovebox.toml, fieldRef: { fieldPath: "metadata.annotations['config']" } }
    - { name: tmp, emptyDir: {} }
    - { name: data, emptyDir: {} }
    {{- range .Values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
