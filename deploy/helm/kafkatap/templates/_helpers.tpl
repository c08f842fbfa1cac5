{{- define "kafkatap.name" -}}
{{- $name := ternary .Release.Name (printf "%s-kafkatap" .Release.Name) (contains "kafkatap" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "kafkatap.selector" -}}
app.kubernetes.io/name: kafkatap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kafkatap.metadata" -}}
name: {{ include "kafkatap.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "kafkatap.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The web configuration guards every path, and the kubelet has no credentials. */}}
{{- define "kafkatap.probe" -}}
{{- if .root.Values.webConfigSecret -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {port: metrics, path: {{ .path }}}
{{- end }}
timeoutSeconds: 5
{{- end }}
