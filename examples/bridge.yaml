# yaml-language-server: $schema=../docs/schemas/config.json
# genai-bridge run --config examples/bridge.yaml
interval: 15s
defaults:
  resource: { deployment.environment.name: production }
targets:
  - localhost:8000
  - url: localhost:30000
    keep_labels: [priority]
  # A disaggregated vLLM pair, whose pages do not say which is which.
  - { url: "localhost:8100", role: prefill }
  - { url: "localhost:8200", role: decode }
export:
  endpoint: http://localhost:4317
