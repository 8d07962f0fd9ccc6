{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "genai-bridge.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "genai-bridge.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "genai-bridge.bridgeLabels" . | nindent 6 }}
  endpoints:
    - { port: status, path: /metrics }
{{- end }}
