# yaml-language-server: $schema=../docs/schemas/mapping.json
# llama.cpp's llama-server, build 9222. It has no histograms and no request count.
engine: llamacpp
prefixes: ["llamacpp:"]
shares_pages: true
identity: { header: Process-Start-Time-Unix } # fixed at the start, but despite its name no Unix time
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  400: llama-server in router mode needs /metrics?model=NAME&autoload=false
  501: llama-server needs --metrics

labels:
  model: { rename: gen_ai.request.model } # from a platform that puts several servers on one page

rules:
  inference.usage.input_tokens:
    from:
      - { family: prompt_tokens_cached_total, plus: prompt_tokens_total, appears: optionally }
      - family: prompt_tokens_total
        approximate: true
        note: Too low, because tokens found in the cache are left out.
    note: Exact in builds that count cached tokens, which are added to the evaluated ones.
  inference.usage.cache_read.input_tokens:
    from: { family: prompt_tokens_cached_total, appears: optionally }
  inference.usage.output_tokens:
    from: { family: tokens_predicted_total }
    note: >-
      Added when a request ends; a cancelled stream adds nothing.
      The server prints six significant digits, so above a million the total moves in steps.
  inference.request.running:
    from: { family: requests_processing }
  inference.request.waiting:
    from: { family: requests_deferred }
  inference.speculation.draft_tokens:
    from: { family: spec_decode_num_draft_tokens_total, appears: optionally }
  inference.speculation.accepted_tokens:
    from: { family: spec_decode_num_accepted_tokens_total, appears: optionally }

examples:
  - page: |
      llamacpp:prompt_tokens_total 4397
      llamacpp:tokens_predicted_total 1.00056e+06
    gives: { inference.usage.output_tokens: 1000560 }
    lacks: inference.usage.input_tokens
  - page: |
      llamacpp:prompt_tokens_total{model="small"} 1200
      llamacpp:prompt_tokens_cached_total{model="small"} 8800
    gives: { inference.usage.input_tokens: 10000, inference.usage.cache_read.input_tokens: 8800 }
