# yaml-language-server: $schema=../docs/schemas/mapping.json
# llama.cpp's llama-server, build 9222. It has no histograms and no request count.
engine: llamacpp
prefixes: ["llamacpp:"]
identity: { header: Process-Start-Time-Unix } # fixed at the start, but despite its name no Unix time
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  400: llama-server in router mode needs /metrics?model=NAME&autoload=false
  501: llama-server needs --metrics

rules:
  inference.usage.input_tokens:
    from: { family: prompt_tokens_total, approximate: true }
    note: Too low, because tokens found in the cache are left out.
  inference.usage.output_tokens:
    from: { family: tokens_predicted_total }
    note: >-
      Added when a request ends; a cancelled stream adds nothing.
      The server prints six significant digits, so above a million the total moves in steps.
  inference.request.running:
    from: { family: requests_processing }
  inference.request.waiting:
    from: { family: requests_deferred }

examples:
  - page: |
      llamacpp:prompt_tokens_total 4397
      llamacpp:tokens_predicted_total 1.00056e+06
    gives: { inference.usage.output_tokens: 1000560 }
    lacks: inference.usage.input_tokens
