apiVersion: apps/v1
kind: {{ eq .Values.mode "perNode" | ternary "DaemonSet" "StatefulSet" }}
metadata: {{- include "genai-bridge.metadata" . | nindent 2 }}
spec:
  {{- if eq .Values.mode "perNode" }}
  updateStrategy: { type: RollingUpdate, rollingUpdate: { maxSurge: 0, maxUnavailable: 10% } }
  {{- else }}
  {{- /* Even for one bridge: a Deployment starts a new pod while an evicted one is still running. */}}
  replicas: {{ eq .Values.mode "allocator" | ternary .Values.allocator.bridges 1 }}
  serviceName: {{ include "genai-bridge.fullname" . }}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "genai-bridge.bridgeLabels" . | nindent 6 }}
  template: {{- include "genai-bridge.pod" . | nindent 4 }}
  {{- if and (include "genai-bridge.hasClaim" .) (eq .Values.mode "allocator") }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec: {{- include "genai-bridge.claimSpec" . | nindent 8 }}
  {{- end }}
{{- if and (include "genai-bridge.hasClaim" .) (eq .Values.mode "single") }}
---
{{- /* Not a claim template, which an upgrade to delta temporality could not add. */}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "genai-bridge.metadata" . | nindent 2 }}
spec: {{- include "genai-bridge.claimSpec" . | nindent 2 }}
{{- end }}
