apiVersion: v1
kind: ServiceAccount
metadata: {{- include "genai-bridge.metadata" . | nindent 2 }}
{{- $namespaces := include "genai-bridge.namespaces" . | fromJsonArray }}
{{- /* The allocator also watches the bridges. */}}
{{- if eq .Values.mode "allocator" }}{{ $namespaces = append $namespaces .Release.Namespace | uniq }}{{ end }}
{{- $kind := .Values.discovery.clusterWide | ternary "ClusterRole" "Role" }}
{{- /* Releases of one name in two namespaces may watch the same third. */}}
{{- $name := printf "%s.%s" (include "genai-bridge.fullname" .) .Release.Namespace }}
{{- if include "genai-bridge.scrapes" . }}
{{- range $namespace := .Values.discovery.clusterWide | ternary (list "") $namespaces }}
{{- $metadata := dict "name" $name "labels" (include "genai-bridge.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "genai-bridge.fullname" $ }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
{{- end }}
