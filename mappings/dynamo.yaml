# yaml-language-server: $schema=../docs/schemas/mapping.json
# NVIDIA Dynamo 0.8 to 1.6. The frontend gives what clients see; its workers' pages go through their engines' mappings.
engine: dynamo
prefixes: ["dynamo_frontend_"]
shares_pages: true
workers:
  when:
    - { family: dynamo_work_handler_*, absolute: true }
    # Older workers have only these. Not dynamo_component_*: the frontend's router has such families too.
    - { family: dynamo_component_requests_total, absolute: true }
    - { family: dynamo_component_inflight_requests, absolute: true }
  roles:
    - when: { family: dynamo_component_requests_total, absolute: true, where: { dynamo_component: prefill } }
      role: prefill
    - when: { family: dynamo_component_requests_total, absolute: true, where: { dynamo_component: [encode, encoder] } }
      role: encode
  labels:
    dynamo_namespace: { drop: sum }
    dynamo_component: { drop: sum }
    dynamo_endpoint: { drop: sum }
    worker_id: { drop: sum }
    model: { drop: sum }
  # Backends pass on differing subsets of their engine's families.
  expects: [inference.request.running, inference.request.waiting]
used_when:
  - { family: requests_total, where: { status: success } }
  - { family: output_sequence_tokens }
embeddings:
  when: { family: requests_total, where: { status: success, endpoint: embeddings } }
  unless: { family: time_to_first_token_seconds }
landmarks:
  disconnected_clients: { before_sources: true }
  inflight_requests: { before_sources: true }
  model_context_length: { before_sources: true }
  model_total_kv_blocks: { before_sources: true }
expected_labels:
  - { label: model }
  - { label: status }
  - { label: request_type }
  - { label: error_type, optional: true } # empty on success, and older frontends lack it
hints:
  200: a Dynamo worker shows its engine's families after its first request

labels:
  model: { rename: gen_ai.request.model }

rules:
  gen_ai.server.time_to_first_token:
    from: { family: time_to_first_token_seconds, appears: after_request }
    note: Also holds requests that were cancelled later.
  gen_ai.server.request.duration:
    from: { family: request_duration_seconds, appears: after_request }
    note: Every request, served, refused or cancelled. Those for a model that is not served are under unknown_model.
  gen_ai.client.token.usage:
    from:
      - { family: input_sequence_tokens, appears: after_request, attributes: { gen_ai.token.type: input } }
      - { family: output_sequence_tokens, appears: after_request, attributes: { gen_ai.token.type: output } }
  inference.usage.input_tokens:
    from: { family: input_sequence_tokens, take: sum, appears: after_request }
  inference.usage.output_tokens:
    from: { family: output_tokens_total, appears: after_request }
  inference.usage.cache_read.input_tokens:
    from: { family: cached_tokens, take: sum, appears: optionally }
    note: Only if the backend reports them.
  inference.request.finished:
    from:
      family: requests_total
      appears: after_request
      where: { error_type: ["", internal, response_timeout, unavailable] }
      labels:
        error_type: { rename: inference.finish_reason, values: { "*": error } }
        request_type: &stream { rename: gen_ai.request.stream, type: boolean, values: { stream: "true", unary: "false" } }
        status: { rename: inference.finish_reason, values: { error: error, "*": "" } }
    note: >-
      Successes carry no finish reason. Invalid requests and those for a model that is not served are left out.
      A frontend without the label error_type counts every request that did not succeed as an error.
  inference.request.rejected:
    from:
      family: requests_total
      appears: after_event
      where: { error_type: overload }
      labels: { request_type: *stream, status: { drop: sum } }
  inference.request.aborted:
    from:
      family: requests_total
      appears: after_event
      where: { error_type: cancelled }
      labels: { request_type: *stream, status: { drop: sum } }
  inference.inter_token.duration:
    from:
      family: inter_token_latency_seconds
      appears: after_request
      appears_once: [{ count: { family: output_tokens_total }, per: { family: time_to_first_token_seconds }, above: 1 }]
    note: One sample a token, so it is not a time per output token for each request.
  # No running or waiting: active_requests is both together, and queued_requests includes prefill. The workers give them.

examples:
  - page: |
      dynamo_frontend_requests_total{error_type="",model="m",status="success"} 7
      dynamo_frontend_requests_total{error_type="internal",model="m",status="error"} 1
      dynamo_frontend_requests_total{error_type="cancelled",model="m",status="error"} 2
      dynamo_frontend_requests_total{error_type="validation",model="m",status="error"} 4
    gives: { inference.request.finished: 8, inference.request.aborted: 2 }
  - page: |
      dynamo_work_handler_queue_depth 0
      vllm:num_requests_running{engine="0",model_name="m",worker_id="12a9"} 3
      vllm:generation_tokens_total{engine="0",model_name="m",worker_id="12a9"} 800
    gives: { inference.request.running: 3 }
    lacks: inference.usage.output_tokens
  # An older frontend, and an older worker.
  - page: |
      dynamo_frontend_requests_total{model="m",request_type="stream",status="success"} 90
      dynamo_frontend_requests_total{model="m",request_type="stream",status="error"} 10
    gives: { inference.request.finished: 100 }
  - page: |
      dynamo_component_requests_total{dynamo_component="backend",dynamo_endpoint="generate"} 10
      vllm:generation_tokens_total{engine="0",model_name="m"} 800
    lacks: inference.usage.output_tokens
