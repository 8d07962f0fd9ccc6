# yaml-language-server: $schema=../docs/schemas/mapping.json
# Each instrument is defined once, here. Engine files only say where it comes from.
instruments:
  gen_ai.server.time_to_first_token:
    { kind: histogram, unit: s, client_facing: true, generative: true, description: Time from arrival to the first token }
  gen_ai.server.time_per_output_token:
    kind: histogram
    unit: s
    client_facing: true
    generative: true
    description: Mean time per token after the first, once per request
  gen_ai.server.request.duration:
    { kind: histogram, unit: s, client_facing: true, description: Time from arrival to the last token }
  gen_ai.client.token.usage:
    kind: histogram
    unit: "{token}"
    client_facing: true
    description: Tokens per request, as the engine processed them. With n above 1 each answer may count as a request
  inference.usage.input_tokens:
    kind: counter
    unit: "{token}"
    client_facing: true
    description: >-
      Prompt tokens that the engine processed, cached ones included. With n above 1 this is more than the client is told
  inference.usage.output_tokens:
    { kind: counter, unit: "{token}", client_facing: true, description: "Tokens that the engine generated, delivered or not" }
  inference.usage.cache_read.input_tokens:
    { kind: counter, unit: "{token}", client_facing: true, description: Prompt tokens found in a cache }
  inference.request.finished:
    kind: counter
    unit: "{request}"
    client_facing: true
    error_when: { inference.finish_reason: error }
    description: Requests that ended in the engine. With n above 1 each answer may count as one
  inference.request.rejected:
    { kind: counter, unit: "{request}", client_facing: true, description: Requests turned away by a queue limit }
  inference.request.aborted:
    { kind: counter, unit: "{request}", client_facing: true, description: Requests given up by the client }
  inference.http.responses:
    { kind: counter, unit: "{response}", client_facing: true, description: Responses on inference routes }
  inference.inter_token.duration:
    { kind: histogram, unit: s, client_facing: true, generative: true, description: Gaps between outputs }
  inference.request.queue.duration:
    { kind: histogram, unit: s, description: Wait before a request is first scheduled }
  inference.request.prefill.duration:
    { kind: histogram, unit: s, description: Time from scheduling to the first token }
  inference.request.decode.duration:
    { kind: histogram, unit: s, description: Time from the first token to the last }
  inference.request.running:
    { kind: gauge, unit: "{request}", description: Requests in the running batch }
  inference.request.waiting:
    { kind: gauge, unit: "{request}", description: Requests in the queue }
  inference.request.preempted:
    { kind: counter, unit: "{request}", description: Preemptions or retractions }
  inference.kv_cache.utilization:
    { kind: gauge, unit: "1", description: Share of the KV cache held by live requests }
  inference.kv_cache.usage:
    { kind: gauge, unit: "{token}", description: KV cache slots by state }
  inference.iteration.tokens:
    { kind: histogram, unit: "{token}", description: Computed prompt tokens plus generated tokens in a step }
  inference.speculation.draft_tokens:
    { kind: counter, unit: "{token}", description: Tokens proposed by speculative decoding }
  inference.speculation.accepted_tokens:
    { kind: counter, unit: "{token}", description: Proposed tokens that were accepted }
