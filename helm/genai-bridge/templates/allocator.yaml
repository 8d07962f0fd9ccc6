{{- define "genai-bridge.allocatorConfig" -}}
collector_namespace: {{ .Release.Namespace | quote }}
collector_selector:
  matchLabels: {{- include "genai-bridge.bridgeLabels" . | nindent 4 }}
# One address has one owner under this strategy, and keeps it through a restart of the allocator.
allocation_strategy: consistent-hashing
config:
  scrape_configs:
    - job_name: engines
      kubernetes_sd_configs:
        - role: pod
          {{- if not .Values.discovery.clusterWide }}
          namespaces: { names: {{ include "genai-bridge.namespaces" . }} }
          {{- end }}
          {{- with .Values.discovery.selector }}
          selectors: [{ role: pod, label: {{ toJson . }} }]
          {{- end }}
{{- end }}

{{- if eq .Values.mode "allocator" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "genai-bridge.allocatorMetadata" . | nindent 2 }}
data:
  targetallocator.yaml: | {{- include "genai-bridge.allocatorConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "genai-bridge.allocatorMetadata" . | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "genai-bridge.allocatorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "genai-bridge.allocatorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $checksum := dict "checksum/config" (include "genai-bridge.allocatorConfig" . | sha256sum) }}
      annotations: {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "genai-bridge.podSettings" . | nindent 6 }}
      containers:
        - name: allocator
          image: {{ .Values.allocator.image | quote }}
          args: [--config-file, /conf/targetallocator.yaml]
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe: { httpGet: { path: /livez, port: http } }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2 }
          resources: {{- toYaml .Values.allocator.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - { name: config, mountPath: /conf, readOnly: true }
      volumes:
        - { name: config, configMap: { name: {{ include "genai-bridge.fullname" . }}-allocator } }
---
apiVersion: v1
kind: Service
metadata: {{- include "genai-bridge.allocatorMetadata" . | nindent 2 }}
spec:
  selector: {{- include "genai-bridge.allocatorLabels" . | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
{{- end }}
