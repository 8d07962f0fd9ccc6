# A hop for a Collector that does the scraping: it sends to RELEASE-receiver:4319, and the bridge scrapes nothing.
receiver:
  enabled: true
export:
  endpoint: http://otel-collector.monitoring:4317
