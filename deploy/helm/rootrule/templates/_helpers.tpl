{{/* Those that take a list get the root context, and a component. */}}

{{- define "rootrule.name" -}}
{{ (first .).Release.Name | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "rootrule.selector" -}}
app.kubernetes.io/name: rootrule
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "rootrule.metadata" -}}
name: {{ include "rootrule.name" . }}
labels: {{- include "rootrule.selector" . | nindent 2 }}
{{- end }}

{{- define "rootrule.pod" -}}
automountServiceAccountToken: false
# A Service's variables could be taken for settings.
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "rootrule.container" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "rootrule.serverMetadata" -}}
{{- $values := (first .).Values -}}
labels: {{- include "rootrule.selector" . | nindent 2 }}
annotations:
  checksum/secrets: {{ list $values.store $values.tokens | toJson | sha256sum }}
  {{- with $values.podAnnotations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "rootrule.serverArgs" -}}
- --host=0.0.0.0
- --metrics-port=9090
- --tokens-file=/etc/rootrule/tokens/tokens
{{- if .Values.tls.plaintext }}
- --plaintext
{{- else }}
- --tls-certificate=/etc/rootrule/tls/tls.crt
- --tls-key=/etc/rootrule/tls/tls.key
{{- if .Values.tls.requireClientCertificates }}
- --client-ca=/etc/rootrule/tls/ca.crt
{{- end }}
{{- end }}
{{- end }}

{{- define "rootrule.server" -}}
{{ include "rootrule.container" . }}
env:
  - name: ROOTRULE_STORE
    valueFrom: {secretKeyRef: {name: {{ quote .Values.store.secret }}, key: url}}
  {{- with .Values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5}
volumeMounts:
  - {name: cache, mountPath: /var/cache/rootrule}
  - {name: tokens, mountPath: /etc/rootrule/tokens, readOnly: true}
  {{- if not .Values.tls.plaintext }}
  - {name: tls, mountPath: /etc/rootrule/tls, readOnly: true}
  {{- end }}
{{- end }}

{{- define "rootrule.serverVolumes" -}}
- {name: cache, emptyDir: {sizeLimit: {{ .Values.cacheSize }}}}
- {name: tokens, secret: {secretName: {{ quote .Values.tokens.secret }}, defaultMode: 0440}}
{{- if not .Values.tls.plaintext }}
- {name: tls, secret: {secretName: {{ quote .Values.tls.secret }}, defaultMode: 0440}}
{{- end }}
{{- end }}
