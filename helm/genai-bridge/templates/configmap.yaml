{{- $kubernetes := dict "namespaces" (include "genai-bridge.namespaces" . | fromJsonArray) }}
{{- if .Values.discovery.clusterWide }}{{ $_ := set $kubernetes "namespaces" (list "*") }}{{ end }}
{{- with .Values.discovery.selector }}{{ $_ := set $kubernetes "selector" . }}{{ end }}
{{- if eq .Values.mode "perNode" }}
{{- $_ := set $kubernetes "node" (dict "env" "NODE_NAME") }}
{{- else if eq .Values.mode "allocator" }}
{{- $url := printf "http://%s-allocator:8080/jobs/engines/targets" (include "genai-bridge.fullname" .) }}
{{- $_ := set $kubernetes "allocator" (dict "url" $url "collector_id" (dict "env" "POD_NAME") "handover" .Values.allocator.handover) }}
{{- end }}

{{- $config := deepCopy .Values.config }}
{{- $export := $config.export | default dict }}
{{- range $key, $value := pick .Values.export "endpoint" "protocol" "temporality" "vendor" "site" }}
{{- if $value }}{{ $_ := set $export $key $value }}{{ end }}
{{- end }}
{{- $path := "/etc/genai-bridge-secrets/%s/%s" }}
{{- with .Values.export.keySecret }}{{ $_ := set $export "key" (dict "file" (printf $path .name .key)) }}{{ end }}
{{- $headers := dict }}
{{- range $header, $secret := .Values.export.headerSecrets }}
{{- $_ := set $headers $header (merge (dict "file" (printf $path $secret.name $secret.key)) (pick $secret "prefix")) }}
{{- end }}
{{- $_ := set $export "headers" $headers }}

{{- $mappings := list }}
{{- range $name, $_ := .Values.mappings }}{{ $mappings = append $mappings (printf "mapping-%s" $name) }}{{ end }}
{{- $_ := set $config "mappings" $mappings }}
{{- $_ := set $config "export" $export }}
{{- if include "genai-bridge.scrapes" . }}
{{- $_ := set $config "discovery" (dict "kubernetes" $kubernetes "pod_labels" .Values.discovery.podLabels) }}
{{- end }}
{{- if .Values.receiver.enabled }}
{{- $receive := dict "address" (printf "%s:4319" .Values.listenAddress) }}
{{- with .Values.receiver.tokenSecret }}{{ $_ := set $receive "bearer_token" (dict "file" (printf $path .name .key)) }}{{ end }}
{{- with .Values.receiver.tlsSecret }}
{{- $_ := set $receive "tls" (dict "cert_file" (printf $path . "tls.crt") "key_file" (printf $path . "tls.key")) }}
{{- end }}
{{- $_ := set $config "receive" $receive }}
{{- end }}
{{- $_ := set $config "listen" (printf "%s:9464" .Values.listenAddress) }}
{{- if include "genai-bridge.isDelta" . }}{{ $_ := set $config "state_dir" "/var/lib/genai-bridge" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "genai-bridge.metadata" . | nindent 2 }}
  annotations:
    genai-bridge/mode: {{ .Values.mode }}
data:
  config.yaml: | {{- toYaml $config | nindent 4 }}
  {{- range $name, $text := .Values.mappings }}
  mapping-{{ $name }}: {{ toJson $text }}
  {{- end }}
