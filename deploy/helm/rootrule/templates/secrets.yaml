{{- with .Values.store.url }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ quote $.Values.store.secret }}}
stringData: {url: {{ toJson . }}}
{{- end }}
{{- with .Values.tokens.lines }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ quote $.Values.tokens.secret }}}
stringData: {tokens: {{ join "\n" . | toJson }}}
{{- end }}
