# yaml-language-server: $schema=../docs/schemas/mapping.json
# vLLM 0.6 to 0.36: V0, V1 and the Rust frontend, also under Ray Serve, KServe, NIM, Triton and vLLM-Omni.
engine: vllm
prefixes: ["vllm:", "ray_vllm:", "kserve_vllm:"]
shares_pages: true
unprefixed: # NIM
  when:
    - { family: num_requests_running, where: { model_name: "*", engine_type: "" } }
    - { family: num_requests_waiting }
  any: [{ family: gpu_cache_usage_perc }, { family: kv_cache_usage_perc }, { family: num_request_max }, { family: request_finish_total }]
  # MindIE uses the same names, and what it means by them is unverified.
  unless: [{ family: npu_cache_usage_perc }, { family: request_received_total }]
  expects:
    - gen_ai.server.time_to_first_token
    - gen_ai.server.request.duration
    - inference.usage.input_tokens
    - inference.usage.output_tokens
    - inference.request.finished
    - inference.kv_cache.utilization
reject:
  - when: { family: "*", where: { server: "*", model_name: "" } }
    say: it is a vLLM router, which repeats its servers' figures; scrape the servers instead
variants:
  # Ray rebuilds each histogram's sum from the midpoints of its buckets.
  - { prefixes: "ray_vllm:", estimated_sums: true }
  # Triton's backend has a few counters and histograms of its own making, and no gauges.
  - when: { family: "*", where: { model: "*", version: "*", model_name: "" } }
    expects: [gen_ai.server.time_to_first_token, inference.usage.input_tokens, inference.usage.output_tokens]
  # vLLM-Omni counts a request in each stage. The first has the client's prompt, but only a part of the duration.
  - when: { family: "*", where: { stage: ["0", "1", "2", "3", "4", "5", "6", "7"] } }
    labels:
      stage: { rename: inference.stage, type: integer }
      replica: { rank: inference.dp_rank }
    client_facing_where: { stage: ["", "0"] }
    ignores: e2e_request_latency_seconds
disaggregation:
  # The families of offloading and of cache servers (kv_offload_*, mooncake_store_*) show no disaggregation.
  connectors:
    - { transfers: { family: nixl_xfer_time_seconds }, shown_by: { family: "nixl_*" } }
    - transfers: { family: mooncake_xfer_time_seconds }
      shown_by: [{ family: mooncake_bytes_transferred }, { family: "mooncake_num_*" }, { family: "mooncake_xfer_*" }]
      counted_by_sender: true
  prompt_tokens: { family: prompt_tokens_total }
  generated_tokens: { family: generation_tokens_total }
  loaded_tokens: { family: prompt_tokens_by_source_total, where: { source: external_kv_transfer } }
  answer_tokens: { family: request_generation_tokens }
embeddings:
  when: { family: http_requests_total, absolute: true, where: { status: 2xx, handler: [/v1/embeddings, /v2/embed] } }
  others:
    rerank:
      family: http_requests_total
      absolute: true
      where: { status: 2xx, handler: [/rerank, /v1/rerank, /v2/rerank, /score, /v1/score] }
    classify: { family: http_requests_total, absolute: true, where: { status: 2xx, handler: /classify } }
    pooling: { family: http_requests_total, absolute: true, where: { status: 2xx, handler: /pooling } }
  unless:
    family: http_requests_total
    absolute: true
    where:
      status: 2xx
      method: POST
      handler:
        [/v1/chat/completions, /v1/chat/completions/batch, /v1/completions, /v1/responses, /v1/messages, /v1/audio/*,
         /cohere/v2/chat, /inference/v1/generate]
used_when:
  - { family: request_success_total }
  - { family: e2e_request_latency_seconds }
# V1 starts every series at zero, except under Ray.
complete_when:
  - { family: num_requests_running, where: { engine: "*", WorkerId: "", ReplicaId: "" } }
  - { family: num_requests_waiting, where: { engine: "*", WorkerId: "", ReplicaId: "" } }
landmarks:
  request_max_num_generation_tokens: {}
  request_params_max_tokens: {}
  request_params_n: {}
  request_inference_time_seconds: {}
  prefix_cache_queries_total: { since: 0.9.2 }
  request_prefill_kv_computed_tokens: { since: 0.13.0 }
  engine_sleep_state: { since: 0.11.1 }
  external_prefix_cache_queries_total: { since: 0.11.1 }
  prompt_tokens_by_source_total: { since: 0.16.0 }
  num_requests_waiting_by_reason: { since: 0.20.0 }
  request_num_preemptions: { since: 0.30.0 }
  prompt_tokens_cached_by_source_total: { since: 0.32.0 }
expected_labels:
  - { label: model_name }
  - { label: finished_reason }
  - { label: engine, families: [kv_cache_usage_perc, request_time_per_output_token_seconds] } # only V1 has these
  - { label: pid, families: kv_cache_usage_perc, optional: true }
  - { label: handler, families: http_requests_total }
  - { label: method, families: http_requests_total }
  - { label: status, families: http_requests_total }
# With several API servers the page has no start times, and only 0.9.2 to 0.11.0 have this label.
identity: { labels: { pid: kv_cache_usage_perc } }
path: /v1/metrics # NIM
ask_release: { path: /version, field: /version }
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  200: vLLM leaves its families out with --disable-log-stats
never_pass: lora_requests_info # it gains a series for every combination of adapters

labels:
  model_name: { rename: gen_ai.request.model }
  model: { rename: gen_ai.request.model } # Triton, and platforms that add it
  engine: { rank: inference.dp_rank }
  pid: { replica: max }
  # Ray's constants. Its WorkerId and ReplicaId tell engines apart, so gauges keep them.
  Component: { drop: sum }
  NodeAddress: { drop: sum }
  SessionName: { drop: sum }
  Version: { drop: sum }

rules:
  gen_ai.server.time_to_first_token:
    from: { family: time_to_first_token_seconds, appears: after_request, approximate_on: decode }
    note: >-
      Also holds requests that were aborted or failed. Before 0.17.0 the clock starts after tokenizing.
      A decode worker's figure leaves prefill out.
  gen_ai.server.time_per_output_token:
    from:
      family: request_time_per_output_token_seconds
      since: 0.11.0
      appears: after_request
      minus_zeros: { family: request_generation_tokens, le: 1 }
    note: >-
      vLLM records a zero for each answer of fewer than two tokens; those are taken out.
      Its time_per_output_token_seconds is one sample a gap, not a request, and is never used here.
  gen_ai.server.request.duration:
    from:
      - { family: e2e_request_latency_seconds, appears: after_request, approximate_on: decode }
      - { family: "vllm_omni:e2e_request_latency_s", absolute: true, appears: optionally }
    note: Client disconnects are left out by the Python frontend and counted by the Rust one.
  gen_ai.client.token.usage:
    from:
      - { family: request_prompt_tokens, appears: after_request, attributes: { gen_ai.token.type: input } }
      - { family: request_generation_tokens, appears: after_request, attributes: { gen_ai.token.type: output } }
    note: Finished requests only, so the sums trail the token counters. Bill from the counters.
  inference.usage.input_tokens:
    from: { family: prompt_tokens_total, appears: after_request }
    note: What the engine processed. A request for n answers counts its prompt n times, while the client is told of one.
  inference.usage.output_tokens:
    from: { family: generation_tokens_total, appears: after_request }
  inference.usage.cache_read.input_tokens:
    from:
      - { family: prompt_tokens_cached_total, since: 0.16.0, appears: after_event, roles: prefill }
      - family: prefix_cache_hits_total
        since: 0.9.2
        approximate: true
        roles: prefill
        note: It counts a blocked request again at every step.
    note: A decode worker counts transferred tokens as cached, so the prefill worker gives this instead.
  inference.request.finished:
    from:
      # NIM, whose request_success_total has successes only.
      - family: request_finish_total
        appears: optionally
        labels: &finish_reason { finished_reason: { rename: inference.finish_reason } }
      - family: request_success_total
        appears: after_request
        labels: *finish_reason
        # Only the Rust frontend declares the families of features that are switched off.
        omit_zero: { where: { finished_reason: abort }, unless: { family: kvcr_state } }
    note: >-
      A request for n answers counts n times. The Python frontend never counts a client's disconnect, so its
      `abort` is exported only once the engine itself has aborted a request.
  inference.request.rejected:
    from: { family: admission_rejections_total, since: 0.32.0, appears: after_event, labels: { reason: { drop: sum } } }
  inference.http.responses:
    from:
      family: http_requests_total
      absolute: true
      since: 0.8.3
      appears: optionally
      labels: { status: { rename: inference.http.status_class } }
      where:
        method: POST
        handler:
          [/v1/chat/completions, /v1/completions, /v1/responses, /v1/messages, /v1/embeddings, /v2/embed, /v1/audio/*,
           /pooling, /classify, /score, /v1/score, /rerank, /v1/rerank, /v2/rerank, /invocations, /inference/v1/generate,
           /v1/chat/completions/batch, /cohere/v2/chat, /generative_scoring]
    note: A stream that fails after its headers counts as 2xx.
  inference.inter_token.duration:
    from:
      - { family: inter_token_latency_seconds, since: 0.10.2, appears: after_request }
      - family: time_per_output_token_seconds
        until: 0.14.1
        appears: after_request
        appears_once: [{ count: { family: generation_tokens_total }, per: { family: time_to_first_token_seconds }, above: 1 }]
    note: One sample an output, which may carry several tokens under speculative decoding.
  inference.request.queue.duration:
    from: { family: request_queue_time_seconds, since: 0.6.6, appears: after_request }
    note: An engine error on a queued request makes the sum fall; it is then left out until a restart.
  inference.request.prefill.duration:
    from: { family: request_prefill_time_seconds, since: 0.6.6, appears: after_request }
    note: A request aborted before it was scheduled adds the machine's uptime to the sum. Use the buckets.
  inference.request.decode.duration:
    from: { family: request_decode_time_seconds, since: 0.6.6, appears: after_request }
  inference.request.running:
    from: { family: num_requests_running, appears: after_request }
  inference.request.waiting:
    from: { family: num_requests_waiting, appears: after_request }
  inference.request.preempted:
    from: { family: num_preemptions_total, appears: after_event }
  inference.kv_cache.utilization:
    from:
      - { family: kv_cache_usage_perc, since: 0.9.2, appears: after_request }
      - { family: gpu_cache_usage_perc, until: 0.11.2, appears: after_request }
    note: >-
      Used means blocks held by live requests; cached blocks that none refers to count as free.
      0.8.3 to 0.10.1 count one reserved block, so an idle engine reads just above zero.
  inference.iteration.tokens:
    from: { family: iteration_tokens_total, since: 0.23.0, needs_release: true, appears: after_request }
    note: >-
      Before 0.23.0 iteration_tokens_total counts whole prompts, cached tokens included; from 0.23.0 only computed ones.
      A chunked prompt lands whole in the step that ends it.
  inference.speculation.draft_tokens:
    from: { family: spec_decode_num_draft_tokens_total, appears: optionally }
  inference.speculation.accepted_tokens:
    from: { family: spec_decode_num_accepted_tokens_total, appears: optionally }

examples:
  - page: |
      vllm:kv_cache_usage_perc{engine="0",model_name="m",pid="7"} 0.25
      vllm:kv_cache_usage_perc{engine="0",model_name="m",pid="8"} 0
      vllm:gpu_cache_usage_perc{engine="0",model_name="m"} 0.25
    gives: { inference.kv_cache.utilization: 0.25 }
  - page: |
      # TYPE vllm:request_time_per_output_token_seconds histogram
      vllm:request_time_per_output_token_seconds_bucket{le="0.01",model_name="m"} 3
      vllm:request_time_per_output_token_seconds_bucket{le="+Inf",model_name="m"} 10
      vllm:request_time_per_output_token_seconds_count{model_name="m"} 10
      # TYPE vllm:request_generation_tokens histogram
      vllm:request_generation_tokens_bucket{le="1.0",model_name="m"} 2
      vllm:request_generation_tokens_bucket{le="+Inf",model_name="m"} 10
      vllm:request_generation_tokens_count{model_name="m"} 10
    gives: { gen_ai.server.time_per_output_token: 8, gen_ai.client.token.usage: 10 }
  - page: |
      vllm:prompt_tokens_total{engine="0",model_name="m"} 900
      vllm:prompt_tokens_cached_total{engine="0",model_name="m"} 100
    role: prefill
    gives: { inference.usage.cache_read.input_tokens: 100 }
    lacks: inference.usage.input_tokens
  - page: 'vllm:num_requests_running{server="http://worker-1:8000"} 4'
    lacks: inference.request.running
  # A prefill worker: a connector, nothing received, and answers of one token.
  - page: |
      vllm:prompt_tokens_total{model_name="m"} 900
      vllm:prompt_tokens_cached_total{model_name="m"} 100
      # TYPE vllm:nixl_xfer_time_seconds histogram
      vllm:nixl_xfer_time_seconds_bucket{le="+Inf",model_name="m"} 0
      vllm:nixl_xfer_time_seconds_count{model_name="m"} 0
      # TYPE vllm:request_generation_tokens histogram
      vllm:request_generation_tokens_bucket{le="1.0",model_name="m"} 9
      vllm:request_generation_tokens_bucket{le="+Inf",model_name="m"} 10
      vllm:request_generation_tokens_count{model_name="m"} 10
    gives: { inference.usage.cache_read.input_tokens: 100 }
    lacks: inference.usage.input_tokens
  # Offloading, with no connector.
  - page: |
      vllm:prompt_tokens_cached_total{model_name="m"} 600
      vllm:prompt_tokens_by_source_total{model_name="m",source="external_kv_transfer"} 600
    gives: { inference.usage.cache_read.input_tokens: 600 }
  - page: |
      vllm:prompt_tokens_total{model_name="m",replica="0",stage="0"} 1000
      vllm:prompt_tokens_total{model_name="m",replica="0",stage="1"} 1100
    gives: { inference.usage.input_tokens: 1000 }
  - page: 'vllm:prompt_tokens_total{model="summarise",version="1"} 60'
    gives: { inference.usage.input_tokens: 60 }
  - page: 'ray_vllm_prompt_tokens_total{WorkerId="w1",model_name="m"} 70'
    gives: { inference.usage.input_tokens: 70 }
  # MindIE.
  - page: |
      num_requests_running{model_name="m"} 4
      num_requests_waiting{model_name="m"} 1
      npu_cache_usage_perc{model_name="m"} 0.4
    lacks: inference.request.running
  # A reranker.
  - page: |
      http_requests_total{handler="/v1/rerank",method="POST",status="2xx"} 4
      # TYPE vllm:time_to_first_token_seconds histogram
      vllm:time_to_first_token_seconds_bucket{le="+Inf",model_name="m"} 40
      vllm:time_to_first_token_seconds_count{model_name="m"} 40
    lacks: gen_ai.server.time_to_first_token
  - page: 'vllm:request_success_total{finished_reason="abort",model_name="m"} 0'
    lacks: inference.request.finished
  # Two engines on one page.
  - page: |
      vllm:prompt_tokens_total{model_name="chat"} 1000
      sglang:prompt_tokens_total{model_name="code"} 2000
    gives: { inference.usage.input_tokens: 3000 }
