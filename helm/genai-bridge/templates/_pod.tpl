{{/* The bridge's pod. It has no checksum of the configuration: a bridge reloads that, and a restart costs a gap. */}}
{{- define "genai-bridge.pod" -}}
{{- $secrets := append .Values.secrets .Values.receiver.tlsSecret -}}
{{- range concat (values .Values.export.headerSecrets) (list .Values.export.keySecret .Values.receiver.tokenSecret) -}}
{{- $secrets = append $secrets .name -}}
{{- end -}}
{{- $secrets = compact $secrets | uniq | sortAlpha -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- if eq .Values.mode "allocator" -}}
{{- /* The one setting of the allocator that can change, and that needs a restart. */ -}}
{{- $_ := set $annotations "genai-bridge/handover" .Values.allocator.handover -}}
{{- end -}}
metadata:
  labels: {{- merge (include "genai-bridge.bridgeLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  {{- include "genai-bridge.podSettings" . | nindent 2 }}
  containers:
    - name: bridge
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [run, --config, /etc/genai-bridge/config.yaml]
      env:
        - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
        - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
      ports:
        - { name: status, containerPort: 9464 }
        {{- if .Values.receiver.enabled }}
        - { name: otlp, containerPort: 4319 }
        {{- end }}
      livenessProbe: { httpGet: { path: /healthz, port: status }, timeoutSeconds: 5, failureThreshold: 6 }
      readinessProbe: { httpGet: { path: /readyz, port: status }, timeoutSeconds: 5, periodSeconds: 5 }
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        - { name: config, mountPath: /etc/genai-bridge, readOnly: true }
        {{- range $index, $name := $secrets }}
        - { name: secret-{{ $index }}, mountPath: /etc/genai-bridge-secrets/{{ $name }}, readOnly: true }
        {{- end }}
        {{- if include "genai-bridge.isDelta" . }}
        - { name: state, mountPath: /var/lib/genai-bridge }
        {{- end }}
  volumes:
    - { name: config, configMap: { name: {{ include "genai-bridge.fullname" . }} } }
    {{- range $index, $name := $secrets }}
    - { name: secret-{{ $index }}, secret: { secretName: {{ $name | quote }} } }
    {{- end }}
    {{- if and (include "genai-bridge.hasClaim" .) (eq .Values.mode "single") }}
    - { name: state, persistentVolumeClaim: { claimName: {{ include "genai-bridge.fullname" . }} } }
    {{- else if and (include "genai-bridge.isDelta" .) (not (include "genai-bridge.hasClaim" .)) }}
    - { name: state, emptyDir: {} }
    {{- end }}
{{- end -}}
