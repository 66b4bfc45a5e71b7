{{- include "glovebox.checkValues" . }}
{{- $isStateless := include "glovebox.isStateless" . }}
{{- $provider := upper .Values.model.provider }}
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
      # A Service named glovebox would add variables that look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add (int .Values.drainSeconds) 20 }}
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "glovebox.selector" . | nindent 14 }}
      containers:
        - name: server
          image: {{ include "glovebox.image" (list . "server") | quote }}
          args: {{ concat (list "serve" "--listen" "0.0.0.0:8080") .Values.extraArgs | toJson }}
          ports:
            - { name: http, containerPort: 8080 }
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
