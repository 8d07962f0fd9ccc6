# A bridge on every node, each for its own node's pods. Add a nodeSelector only if every engine, CPU-only frontends
# too, runs on the nodes that it selects.
mode: perNode
discovery:
  clusterWide: true
export:
  endpoint: http://otel-collector.monitoring:4317
tolerations:
  - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
resources:
  requests: { cpu: 10m, memory: 32Mi }
