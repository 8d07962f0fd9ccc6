{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "genai-bridge.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.dashboard.labels (include "genai-bridge.labels" . | fromYaml) | toYaml | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  genai-bridge.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
