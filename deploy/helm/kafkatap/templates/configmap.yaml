{{- range $key := list "broker_release" "target_release" }}
{{- if kindIs "float64" (dig "policy" $key "" $.Values.config) }}
{{- fail (printf "config.policy.%s must be quoted, as in \"4.0\"" $key) }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kafkatap.metadata" . | nindent 2 }}
data:
  kafkatap.yml: |
    {{- toYaml .Values.config | nindent 4 }}
