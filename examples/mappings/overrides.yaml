# yaml-language-server: $schema=../../docs/schemas/mapping.json
# Changes to the built-in mappings. All that is not named here stays as it is.
instruments:
  # A gateway reports this already.
  gen_ai.client.token.usage: { enabled: false }
  inference.usage.input_tokens: { rename: gen_ai.client.inference.usage.input_tokens }

engine: vllm
rules:
  # For a release that has renamed the family.
  inference.kv_cache.utilization:
    from:
      - { family: kv_cache_usage_ratio }
      - { family: kv_cache_usage_perc }
