{{- if .Values.receiver.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "genai-bridge.fullname" . }}-receiver
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "genai-bridge.labels" . | nindent 4 }}
spec:
  selector: {{- include "genai-bridge.bridgeLabels" . | nindent 4 }}
  ports:
    - { name: otlp, port: 4319, targetPort: otlp }
{{- end }}
