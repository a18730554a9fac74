{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $component, $ports := dict "diagnosis" (list 50052 8080) "training" (list 50051) }}
{{- $this := list $ $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rootrule.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rootrule.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  # A rule with no peers would let everyone in, so it is left out.
  ingress:
    {{- with get $policy (printf "%sFrom" $component) }}
    - from: {{ toJson . }}
      ports:
        {{- range $ports }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- with $policy.metricsFrom }}
    - from: {{ toJson . }}
      ports: [{port: 9090}]
    {{- end }}
{{- end }}
{{- end }}
