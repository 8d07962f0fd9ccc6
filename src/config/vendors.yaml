# Presets for --vendor, from each vendor's documentation. docs/vendors.md says what was verified.
# Unless a preset says otherwise it speaks HTTP/protobuf with gzip, and takes 1,000 points and 490 kB a request.
datadog:
  endpoint: https://otlp.{site}
  site: { default: datadoghq.com, means: "your Datadog site, such as datadoghq.eu" }
  key: { header: dd-api-key }
  # Without this, replicas have equal tags and overwrite each other.
  headers: { dd-otel-metric-config: '{"resource_attributes_as_tags": true}' }
  temporality: delta
  only_temporality: true
  protocols: [http/protobuf, http/json]
  # It reports the upper bound of a bucket without a lower one as the minimum, which can be far above the mean.
  zero_bound: true
  resolution: 1s
dynatrace:
  endpoint: https://{site}.live.dynatrace.com
  path: /api/v2/otlp/v1/metrics
  site: { means: "your environment id, such as abc12345" }
  key: { header: authorization, prefix: "Api-Token " }
  temporality: delta
  only_temporality: true
  protocols: [http/protobuf]
  max_batch_bytes: 2MB
  max_batch_points: 15000
newrelic:
  endpoint: https://otlp.{site}
  site: { default: nr-data.net, means: "nr-data.net, or eu01.nr-data.net in the EU" }
  key: { header: api-key }
  temporality: delta
  max_batch_bytes: 990kB
  max_batch_points: 10000
honeycomb:
  endpoint: https://api.{site}
  site: { default: honeycomb.io, means: "honeycomb.io, or eu1.honeycomb.io in the EU" }
  key: { header: x-honeycomb-team }
  headers: { x-honeycomb-dataset: genai-bridge }
  temporality: delta
grafana-cloud:
  endpoint: https://otlp-gateway-{site}.grafana.net
  path: /otlp/v1/metrics
  site: { means: "your stack's zone, such as prod-eu-west-2" }
  key: { header: authorization, basic: true }
  temporality: cumulative
  only_temporality: true
  protocols: [http/protobuf, http/json]
  stale_markers: true
  max_batch_bytes: 1MiB
  max_batch_points: 10000
elastic:
  key: { header: authorization, prefix: "ApiKey " }
  # Releases before 9.5 drop cumulative histograms.
  temporality: delta
  max_batch_bytes: 2MB
  max_batch_points: 10000
splunk:
  endpoint: https://ingest.{site}.signalfx.com
  path: /v2/datapoint/otlp
  site: { default: us0, means: "your realm, such as us1" }
  key: { header: x-sf-token }
  temporality: delta
  protocols: [http/protobuf]
  max_buckets: 30
signoz:
  endpoint: https://ingest.{site}.signoz.cloud
  site: { default: us, means: "your region: us, eu or in" }
  key: { header: signoz-ingestion-key, optional: true }
  temporality: cumulative
  max_batch_bytes: 1MiB
  max_batch_points: 10000
prometheus:
  endpoint: http://localhost:9090
  path: /api/v1/otlp/v1/metrics
  key: { header: authorization, prefix: "Bearer ", optional: true }
  temporality: cumulative
  only_temporality: true
  protocols: [http/protobuf, http/json]
  stale_markers: true
  max_batch_bytes: 1MiB
  max_batch_points: 10000
