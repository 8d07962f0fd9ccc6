# This Collector scrapes, sends to the bridge, and takes the result into a second pipeline.
# genai-bridge run --receive 4319 --endpoint localhost:4317
receivers:
  prometheus:
    config:
      scrape_configs:
        - job_name: engines
          scrape_interval: 15s
          static_configs:
            - targets: ["localhost:8000"]
  otlp:
    protocols:
      grpc: { endpoint: "localhost:4317" }
processors:
  batch: { send_batch_size: 4000, send_batch_max_size: 4000 }
exporters:
  otlp_grpc/bridge:
    endpoint: "localhost:4319"
    tls: { insecure: true }
  # Put your own exporter here.
  file: { path: ./metrics.json }
service:
  pipelines:
    metrics/scraped: { receivers: [prometheus], processors: [batch], exporters: [otlp_grpc/bridge] }
    metrics/translated: { receivers: [otlp], exporters: [file] }
