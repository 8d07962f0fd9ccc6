# The bridge scrapes, and this Collector takes its OTLP.
# genai-bridge run localhost:8000 --endpoint localhost:4317
receivers:
  otlp:
    protocols:
      grpc: { endpoint: "localhost:4317" }
processors:
  batch:
exporters:
  # Put your own exporter here.
  file: { path: ./metrics.json }
service:
  pipelines:
    metrics: { receivers: [otlp], processors: [batch], exporters: [file] }
