{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "genai-bridge.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "genai-bridge.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- $own := list (dict "podSelector" (dict "matchLabels" (include "genai-bridge.releaseLabels" . | fromYaml))) }}
  ingress:
    # The bridges ask the allocator.
    - from: {{ toJson $own }}
    {{- with .Values.networkPolicy.ingressFrom }}
    - from: {{ toJson . }}
      ports: [{ port: status }{{ if $.Values.receiver.enabled }}, { port: otlp }{{ end }}]
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{- append . (dict "to" $own) | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
