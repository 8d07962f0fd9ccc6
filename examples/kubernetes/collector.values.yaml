# The engines of two namespaces, to an OpenTelemetry Collector.
discovery:
  namespaces: [chat, search]
  podLabels: [team]
export:
  endpoint: http://otel-collector.monitoring:4317
config:
  defaults:
    resource: { k8s.cluster.name: prod-eu }
