# yaml-language-server: $schema=../docs/schemas/mapping.json
# SGLang 0.4 to 1.0, also under Ray Serve.
engine: sglang
prefixes: ["sglang:", "ray_sglang:"]
shares_pages: true
variants:
  # Ray rebuilds each histogram's sum from the midpoints of its buckets.
  - prefixes: "ray_sglang:"
    estimated_sums: true
    labels:
      Component: { drop: sum }
      SessionName: { drop: sum }
      Version: { drop: sum }
      NodeAddress: { drop: sum }
    # Each rank is a Ray worker of its own, and nothing says which ranks make one engine. So the first rank of each
    # stands for its copies.
    first_replicas_only: true
reject:
  - when: { family: "*", where: { worker_addr: "*" } }
    say: it is an SGLang router, which repeats its workers' figures; scrape the workers instead
embeddings:
  when: { family: http_responses_total, where: { status_code: 2*, endpoint: [/v1/embeddings, /encode] } }
  others:
    rerank: { family: http_responses_total, where: { status_code: 2*, endpoint: [/v1/rerank, /v1/score] } }
    classify: { family: http_responses_total, where: { status_code: 2*, endpoint: [/classify, /v1/classify] } }
  unless:
    family: http_responses_total
    where:
      status_code: 2*
      endpoint:
        [/generate, /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages, /api/chat, /api/generate,
         /vertex_generate]
used_when:
  - { family: num_requests_total }
  - { family: e2e_request_latency_seconds }
landmarks:
  num_retracted_reqs: { since: 0.5.2 }
  num_paused_reqs: {}
  max_total_num_tokens: { before_sources: true }
  realtime_tokens_total: { since: 0.5.7 }
  time_per_output_token_seconds: { until: 0.4.4.post3 }
  num_grammar_queue_reqs: { since: 0.4.6.post4 }
  per_stage_req_latency_seconds: { since: 0.5.3 }
  http_requests_active: { since: 0.5.8, before_sources: true }
  full_token_usage: { since: 0.5.10 }
  uncached_prompt_tokens_histogram: { since: 0.5.12 }
  startup_time_seconds: { since: 0.5.17, before_sources: true }
  prefill_effective_tokens_total: { since: 0.5.18 }
expected_labels:
  - { label: model_name, except: http_responses_total }
  - label: tp_rank
    since: 0.4.9.post3
    families: &scheduler
      [num_running_reqs, num_queue_reqs, token_usage, num_used_tokens, kv_used_tokens, kv_evictable_tokens,
       kv_available_tokens, queue_time_seconds, num_retracted_requests_total, total_retracted_reqs]
  - { label: pp_rank, since: 0.4.9.post3, families: *scheduler }
  - { label: moe_ep_rank, since: 0.5.7, families: *scheduler }
  - { label: dp_rank, optional: true, families: *scheduler }
  - { label: engine_type, since: 0.4.3.post4, families: *scheduler }
  - { label: priority, optional: true, families: [num_running_reqs, num_queue_reqs] }
  - label: is_streaming
    since: 0.5.17
    families: [time_to_first_token_seconds, e2e_request_latency_seconds, num_requests_total]
  - { label: endpoint }
  - { label: method }
  - { label: status_code }
identity:
  gauges: startup_time_seconds # durations, from 0.5.17
  labels: { pid: [num_retracted_reqs, num_paused_reqs] } # from 0.5.2
# Before 1.0.1 this answer holds the API key. Only the field named here is ever kept.
ask_release: { path: /get_server_info, field: /version }
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  404: SGLang needs --enable-metrics
  200: SGLang 0.4 shows nothing before its first request

labels:
  model_name: { rename: gen_ai.request.model }
  name: { rename: gen_ai.request.model } # before 0.4
  model: { rename: gen_ai.request.model }
  engine_type: { rename: inference.role, values: { prefill: prefill, decode: decode, "*": "" } }
  is_streaming: { rename: gen_ai.request.stream, type: boolean }
  dp_rank: { rank: inference.dp_rank }
  tp_rank: { replica: max }
  pp_rank: { replica: max }
  moe_ep_rank: { replica: max }
  pid: { replica: max }

rules:
  gen_ai.server.time_to_first_token:
    from: { family: time_to_first_token_seconds, appears: after_request }
    note: >-
      Up to 0.5.21 a request that does not stream reports the time to its 50th token.
      From 0.5.17, gen_ai.request.stream=true selects the sound part.
  gen_ai.server.time_per_output_token:
    from:
      family: request_time_per_output_token_seconds
      since: 0.5.22
      appears: after_request
      appears_once: [{ count: { family: generation_tokens_total }, per: { family: num_requests_total }, above: 1 }]
    note: The time_per_output_token_seconds of 0.4 includes queueing and prefill, and is never used.
  gen_ai.server.request.duration:
    from: { family: e2e_request_latency_seconds, appears: after_request }
    note: A request aborted while running counts like a finished one.
  gen_ai.client.token.usage:
    from:
      - { family: prompt_tokens_histogram, since: 0.4.6.post5, appears: optionally, attributes: &in { gen_ai.token.type: input } }
      - { family: prompt_tokens_histogram, since: 0.5.11, appears: after_request, attributes: *in }
      - { family: generation_tokens_histogram, since: 0.4.6.post5, appears: optionally, attributes: &out { gen_ai.token.type: output } }
      - { family: generation_tokens_histogram, since: 0.5.11, appears: after_request, attributes: *out }
    note: Needs --collect-tokens-histogram before 0.5.11.
  inference.usage.input_tokens:
    from: { family: prompt_tokens_total, appears: after_request }
    note: >-
      What the engine processed, added when a request ends. A request for n answers counts its prompt n + 1 times,
      while the client is told of one. The warm-up request counts too.
  inference.usage.output_tokens:
    from: { family: generation_tokens_total, appears: after_request }
    note: Added when a request ends.
  inference.usage.cache_read.input_tokens:
    # cache_source="total" is not a roll-up but the row of requests without a breakdown.
    from: { family: cached_tokens_total, since: 0.4.3.post4, appears: after_event, labels: { cache_source: { drop: sum } } }
  inference.request.finished:
    from: { family: num_requests_total, since: 0.4.1.post6, appears: after_request }
    note: SGLang gives no finish reason. Requests aborted while running are included. A request for n answers counts n + 1 times.
  inference.request.aborted:
    from: { family: num_aborted_requests_total, since: 0.4.7, appears: after_event }
    note: It counts abort commands, so aborting everything adds one.
  inference.http.responses:
    from:
      family: http_responses_total
      since: 0.5.6.post2
      appears: optionally
      labels:
        status_code: { rename: inference.http.status_class, values: { 1*: 1xx, 2*: 2xx, 3*: 3xx, 4*: 4xx, 5*: 5xx } }
      where:
        method: [POST, PUT]
        endpoint:
          [/generate, /encode, /classify, /invocations, /v1/chat/completions, /v1/completions, /v1/responses, /v1/messages,
           /v1/embeddings, /v1/classify, /v1/score, /v1/rerank, /v1/audio/transcriptions, /api/chat, /api/generate,
           /vertex_generate]
    note: A stream that fails after its headers counts as 2xx.
  inference.inter_token.duration:
    from:
      family: inter_token_latency_seconds
      since: 0.4.3.post3
      appears: after_request
      # It comes with a stream's second chunk, which may hold several tokens, or past token 50 of another answer.
      appears_once:
        - { count: { family: generation_tokens_total }, per: { family: num_requests_total }, above: 51 }
        - count: { family: generation_tokens_total, where: { is_streaming: "true" } }
          per: { family: num_requests_total, where: { is_streaming: "true" } }
          above: 8
    note: One sample a token; an output of k tokens is recorded as k equal gaps.
  inference.request.queue.duration:
    from: { family: queue_time_seconds, since: 0.5.3, appears: after_request }
  # With priorities, the row without one is the total of the others.
  inference.request.running:
    from: { family: num_running_reqs, since: 0.4.1, where: { priority: "" }, appears: after_request }
    note: Refreshed every 40 decode steps. Pipeline stages report a micro-batch, which can understate it.
  inference.request.waiting:
    from: { family: num_queue_reqs, since: 0.4.1, where: { priority: "" }, appears: after_request }
    note: The scheduler's queue only, without the grammar and disaggregation queues.
  inference.request.preempted:
    from:
      - { family: num_retracted_requests_total, since: 0.5.7, appears: after_event }
      - { family: total_retracted_reqs, take: gauge, since: 0.4.9.post3, until: 0.5.2, appears: after_event }
  inference.kv_cache.utilization:
    # Not full_token_usage: that is exact, but misses the fuller pools of a hybrid model.
    from: { family: token_usage, appears: after_request }
    note: >-
      Used means slots held by live requests; evictable radix-cache entries count as free.
      Rounded to two decimals in 0.4.9.post3 to 0.5.2 and from 0.5.11.
  inference.kv_cache.usage:
    from:
      - { family: kv_used_tokens, since: 0.5.11, appears: after_request, attributes: &active { inference.kv_cache.state: active } }
      - { family: num_used_tokens, since: 0.4.1, appears: after_request, attributes: *active }
      - { family: kv_evictable_tokens, since: 0.5.11, appears: after_request, attributes: { inference.kv_cache.state: cached } }
      - { family: kv_available_tokens, since: 0.5.11, appears: after_request, attributes: { inference.kv_cache.state: free } }

examples:
  # Attention data parallelism: replica 1 reports under a higher tp_rank.
  - page: |
      sglang:num_running_reqs{dp_rank="0",tp_rank="0",model_name="m"} 5
      sglang:num_running_reqs{dp_rank="0",tp_rank="1",model_name="m"} 5
      sglang:num_running_reqs{dp_rank="1",tp_rank="2",model_name="m"} 7
      sglang:num_running_reqs{dp_rank="1",tp_rank="3",model_name="m"} 0
    gives: { inference.request.running: 12 }
  - page: |
      sglang:num_queue_reqs{priority="",model_name="m"} 9
      sglang:num_queue_reqs{priority="5",model_name="m"} 9
      sglang:num_requests_total{priority="",model_name="m"} 1
      sglang:num_requests_total{priority="5",model_name="m"} 2
    gives: { inference.request.waiting: 9, inference.request.finished: 3 }
  # Request families lack engine_type before 0.5.11.
  - page: |
      sglang:num_queue_reqs{engine_type="prefill",model_name="m"} 2
      sglang:prompt_tokens_total{model_name="m"} 500
    gives: { inference.request.waiting: 2 }
    lacks: inference.usage.input_tokens
  # Under Ray each rank is a worker of its own.
  - page: |
      ray_sglang_num_running_reqs{WorkerId="a",tp_rank="0",model_name="m"} 3
      ray_sglang_num_running_reqs{WorkerId="b",tp_rank="1",model_name="m"} 3
      ray_sglang_num_running_reqs{WorkerId="c",tp_rank="0",model_name="m"} 2
      ray_sglang_num_running_reqs{WorkerId="d",tp_rank="1",model_name="m"} 2
    gives: { inference.request.running: 5 }
  # A release that renames tp_rank.
  - page: |
      sglang:num_retracted_requests_total{engine_type="unified",model_name="m",moe_ep_rank="0",pp_rank="0",tp="0"} 6
      sglang:num_retracted_requests_total{engine_type="unified",model_name="m",moe_ep_rank="0",pp_rank="0",tp="1"} 6
    lacks: inference.request.preempted
    misses: inference.request.preempted
  # A release that renames every family.
  - page: 'sglang:engine_prompt_tokens_total{model_name="m"} 500'
    misses: inference.usage.input_tokens
