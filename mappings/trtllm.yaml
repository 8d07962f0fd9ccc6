# yaml-language-server: $schema=../docs/schemas/mapping.json
# TensorRT-LLM's trtllm-serve, 1.1 to 1.3, from its source.
engine: trtllm
prefixes: ["trtllm_"]
shares_pages: true
unprefixed: # 1.1
  when: { family: request_success_total, where: { engine_type: "*" } }
path: /prometheus/metrics
used_when:
  - { family: request_success_total }
  - { family: e2e_request_latency_seconds }
landmarks:
  model_config_info: { since: "1.3", before_sources: true }
expected_labels:
  - { label: model_name }
  - { label: finished_reason }
  - { label: pid, optional: true, families: [num_requests_running, num_requests_waiting, kv_cache_utilization] }
identity: { labels: { pid: [model_config_info, num_requests_running] } }
ask_release: { path: /version, field: /version }
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  200: TensorRT-LLM needs return_perf_metrics in --extra_llm_api_options

labels:
  model_name: { rename: gen_ai.request.model, values: { undefined: "" } }
  model: { rename: gen_ai.request.model }
  engine_type: { drop: sum }
  pid: { replica: max }

rules:
  gen_ai.server.time_to_first_token:
    from: { family: time_to_first_token_seconds, appears: after_request }
    note: From arrival at the executor, so without HTTP handling and tokenizing. Recorded when the request ends.
  gen_ai.server.time_per_output_token:
    from: { family: time_per_output_token_seconds, appears: after_request }
  gen_ai.server.request.duration:
    from: { family: e2e_request_latency_seconds, appears: after_request }
    note: From arrival at the executor. Give disaggregated servers their roles, or each counts the same request.
  inference.usage.input_tokens:
    from: { family: prompt_tokens_total, since: "1.3", appears: after_request }
    note: Added when a request ends.
  inference.usage.output_tokens:
    from: { family: generation_tokens_total, since: "1.3", appears: after_request }
    note: Added when a request ends. At least one revision leaves out requests for more than one answer.
  inference.usage.cache_read.input_tokens:
    from: { family: prompt_cached_tokens_total, since: "1.3", appears: after_event }
  inference.request.finished:
    from:
      family: request_success_total
      appears: after_request
      labels: { finished_reason: { rename: inference.finish_reason, values: { cancelled: abort } } }
  # No inference.http.responses: request_error_total has the failures alone, which would read as a 100% error rate.
  inference.request.queue.duration:
    from: { family: request_queue_time_seconds, appears: after_request }
  inference.request.prefill.duration:
    from: { family: request_prefill_time_seconds, since: "1.3", appears: after_request }
  inference.request.decode.duration:
    from: { family: request_decode_time_seconds, since: "1.3", appears: after_request }
  inference.request.running:
    from: { family: num_requests_running, since: "1.3", appears: optionally }
    note: &gauges Needs enable_iter_perf_stats. Refreshed when a request ends, so it can lag during long answers.
  inference.request.waiting:
    from: { family: num_requests_waiting, since: "1.3", appears: optionally }
    note: *gauges
  inference.kv_cache.utilization:
    from: { family: kv_cache_utilization, appears: optionally }
    note: Used blocks over all blocks; how reusable blocks count was not verified. Needs enable_iter_perf_stats.

examples:
  - page: 'request_success_total{engine_type="undefined",finished_reason="stop",model_name="undefined"} 7'
    gives: { inference.request.finished: 7 }
  - page: |
      trtllm_num_requests_running{engine_type="pytorch",model_name="m",pid="10"} 3
      trtllm_num_requests_running{engine_type="pytorch",model_name="m",pid="11"} 0
    gives: { inference.request.running: 3 }
