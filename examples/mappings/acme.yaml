# yaml-language-server: $schema=../../docs/schemas/mapping.json
engine: acme
prefixes: acme_
used_when: { family: requests_total }

labels:
  model: { rename: gen_ai.request.model }
  shard: { replica: max }
expected_labels:
  - { label: model }
  - { label: outcome }
  - { label: direction }
  - { label: shard, families: cache_percent }

rules:
  gen_ai.server.time_to_first_token:
    from: { family: first_token_ms, scale: 0.001, appears: after_request }
  inference.usage.input_tokens:
    from: { family: tokens_total, where: { direction: in } }
  inference.usage.output_tokens:
    from: { family: tokens_total, where: { direction: out } }
  inference.request.finished:
    from:
      family: requests_total
      labels:
        outcome: { rename: inference.finish_reason, values: { ok: stop, failed: error } }
  inference.kv_cache.utilization:
    from: { family: cache_percent, scale: 0.01 }

examples:
  - page: |
      acme_cache_percent{model="m",shard="0"} 40
      acme_cache_percent{model="m",shard="1"} 40
    gives: { inference.kv_cache.utilization: 0.4 }
