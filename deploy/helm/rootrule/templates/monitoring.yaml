{{- if .Values.monitoring.enabled }}
{{- $metadata := dict "name" (include "rootrule.name" (list . "monitoring")) "labels" .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rootrule
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $metadata.name }}
  labels: {grafana_dashboard: "1"}
data:
  rootrule.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
