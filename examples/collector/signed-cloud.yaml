# A Collector (the contrib distribution) that signs requests for AWS CloudWatch. Never run against AWS.
# genai-bridge run localhost:8000 --endpoint http://localhost:4317
extensions:
  sigv4auth:
    region: us-east-1
    service: monitoring
receivers:
  otlp:
    protocols:
      grpc: { endpoint: "localhost:4317" }
processors:
  # CloudWatch refuses a request of more than 1,000 points.
  batch: { send_batch_size: 1000, send_batch_max_size: 1000 }
exporters:
  otlp_http:
    metrics_endpoint: https://monitoring.us-east-1.amazonaws.com/v1/metrics
    auth: { authenticator: sigv4auth }
service:
  extensions: [sigv4auth]
  pipelines:
    metrics: { receivers: [otlp], processors: [batch], exporters: [otlp_http] }
