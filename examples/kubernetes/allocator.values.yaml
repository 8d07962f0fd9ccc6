# Four bridges share the whole cluster's engines through an OpenTelemetry Target Allocator.
mode: allocator
allocator:
  bridges: 4
discovery:
  clusterWide: true
  selector: llm-d.ai/role
export:
  endpoint: http://otel-collector.monitoring:4317
