{{- if and .Values.discovery.clusterWide .Values.discovery.namespaces }}
{{- fail "discovery.clusterWide and discovery.namespaces are both set; keep one" }}
{{- end }}
{{- if and .Values.export.keySecret (not .Values.export.vendor) }}
{{- fail "export.keySecret is a vendor's key; set export.vendor, or use export.headerSecrets" }}
{{- end }}
{{- if and .Values.receiver.enabled (ne .Values.mode "single") }}
{{- fail "the receiver needs mode=single: replicas that each get some of a target's scrapes would count it twice" }}
{{- end }}
{{- $keyless := list "" "signoz" "prometheus" }}
{{- if not (or (has .Values.export.vendor $keyless) .Values.export.keySecret .Values.export.headerSecrets) }}
{{- fail (printf "%s needs a key; put it in a Secret, and name that in export.keySecret" .Values.export.vendor) }}
{{- end }}
{{- $installed := lookup "v1" "ConfigMap" .Release.Namespace (include "genai-bridge.fullname" .) }}
{{- $mode := dig "metadata" "annotations" "genai-bridge/mode" .Values.mode $installed }}
{{- if ne $mode .Values.mode }}
{{- fail (printf "this release has the mode %s, and its bridges would count pods twice beside the new ones; uninstall it first" $mode) }}
{{- end }}
