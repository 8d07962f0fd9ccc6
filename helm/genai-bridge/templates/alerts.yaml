{{- if .Values.alerts.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- range $name, $value := .Values.alerts.thresholds }}
{{- $marked := printf "[0-9.]+ # %s\\b" (regexQuoteMeta $name) }}
{{- if not (regexMatch $marked $rules) }}
{{- fail (printf "alerts.thresholds.%s is not a threshold; docs/alerts.md lists them" $name) }}
{{- end }}
{{- if not (kindIs "invalid" $value) }}
{{- $rules = regexReplaceAllLiteral $marked $rules (printf "%v # %s" $value $name) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "genai-bridge.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict) .Values.alerts.labels (include "genai-bridge.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- $rules | fromYaml | toYaml | nindent 2 }}
{{- end }}
