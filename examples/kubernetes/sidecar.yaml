# The bridge inside an engine's pod, without the chart and without rights on the API. Needs Kubernetes 1.29.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector:
    matchLabels: { app: chat }
  template:
    metadata:
      labels: { app: chat }
      annotations:
        # Keeps a bridge that watches this namespace from counting the pod a second time.
        genai-bridge/scrape: "false"
    spec:
      initContainers:
        # With restartPolicy Always it starts before the engine and stops after it.
        - name: genai-bridge
          image: registry.example.com/genai-bridge:0.1.0
          restartPolicy: Always
          args: [run, "localhost:8000", --endpoint, "http://otel-collector.monitoring:4317"]
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: OTEL_RESOURCE_ATTRIBUTES, value: "k8s.pod.name=$(POD_NAME),k8s.namespace.name=$(NAMESPACE)" }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: vllm
          image: vllm/vllm-openai:latest
          args: [--model, Qwen/Qwen3-0.6B]
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            limits: { nvidia.com/gpu: 1 }
