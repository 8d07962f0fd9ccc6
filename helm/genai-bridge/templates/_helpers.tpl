{{/* Short enough for the suffixes that this chart and a StatefulSet add. */}}
{{- define "genai-bridge.fullname" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "genai-bridge.releaseLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "genai-bridge.labels" -}}
{{ include "genai-bridge.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "genai-bridge.bridgeLabels" -}}
{{ include "genai-bridge.releaseLabels" . }}
app.kubernetes.io/component: bridge
{{- end -}}

{{- define "genai-bridge.allocatorLabels" -}}
{{ include "genai-bridge.releaseLabels" . }}
app.kubernetes.io/component: allocator
{{- end -}}

{{/* The name, namespace and labels of most objects. */}}
{{- define "genai-bridge.metadata" -}}
name: {{ include "genai-bridge.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "genai-bridge.labels" . | nindent 2 }}
{{- end -}}

{{- define "genai-bridge.allocatorMetadata" -}}
name: {{ include "genai-bridge.fullname" . }}-allocator
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "genai-bridge.labels" . | nindent 2 }}
{{- end -}}

{{- define "genai-bridge.scrapes" -}}
{{- if or (not .Values.receiver.enabled) .Values.receiver.alsoScrape }}true{{ end -}}
{{- end -}}

{{/* The watched namespaces, as a JSON list. */}}
{{- define "genai-bridge.namespaces" -}}
{{- .Values.discovery.namespaces | default (list .Release.Namespace) | toJson -}}
{{- end -}}

{{/* Empty under cumulative temporality. */}}
{{- define "genai-bridge.isDelta" -}}
{{- $cumulative := list "" "grafana-cloud" "signoz" "prometheus" -}}
{{- $usual := has .Values.export.vendor $cumulative | ternary "cumulative" "delta" -}}
{{- if eq (.Values.export.temporality | default $usual) "delta" }}true{{ end -}}
{{- end -}}

{{/* Empty unless the state is on a PersistentVolumeClaim. */}}
{{- define "genai-bridge.hasClaim" -}}
{{- if and (include "genai-bridge.isDelta" .) .Values.state.persistent (ne .Values.mode "perNode") }}true{{ end -}}
{{- end -}}

{{- define "genai-bridge.claimSpec" -}}
accessModes: [ReadWriteOnce]
resources: { requests: { storage: {{ .Values.state.size | quote }} } }
{{- with .Values.state.storageClassName }}
storageClassName: {{ . | quote }}
{{- end }}
{{- end -}}

{{/* What the bridge's and the allocator's pods have in common. */}}
{{- define "genai-bridge.podSettings" -}}
serviceAccountName: {{ include "genai-bridge.fullname" . }}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}
