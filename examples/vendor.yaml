# yaml-language-server: $schema=../docs/schemas/config.json
# GENAI_BRIDGE_KEY=... genai-bridge run --config examples/vendor.yaml
targets: [localhost:8000]
export:
  vendor: datadog
  site: datadoghq.eu
state_dir: /var/lib/genai-bridge
