# yaml-language-server: $schema=../docs/schemas/mapping.json
# Hugging Face Text Generation Inference, from the source of 3.3.7.
engine: tgi
prefixes: ["tgi_"]
shares_pages: true
expected_labels: [{ label: err }]
used_when: { family: request_success }
ask_release: { path: /info, field: /version }
ask_model: { path: /v1/models, field: /data/0/id }
hints:
  200: TGI shows nothing before its first request

labels:
  model: { rename: gen_ai.request.model } # where a platform adds it

rules:
  gen_ai.server.time_per_output_token:
    from: { family: request_mean_time_per_token_duration, approximate: true }
    note: Too high, because it includes prefill and divides by every token. Worst for long prompts with short answers.
  gen_ai.server.request.duration:
    from: { family: request_duration, appears: after_request }
    note: Successful requests only.
  gen_ai.client.token.usage:
    from:
      - family: request_input_length
        approximate: true
        attributes: { gen_ai.token.type: input }
        note: &rounds >-
          An answer over 1,024 tokens is made in rounds, and each round records the prompt and the text so far again.
          Requests that fail later are included.
      - { family: request_generated_tokens, appears: after_request, attributes: { gen_ai.token.type: output } }
  inference.usage.input_tokens:
    from: { family: request_input_length, take: sum, approximate: true, note: *rounds }
  inference.usage.output_tokens:
    from: { family: request_generated_tokens, take: sum, appears: after_request }
    note: Successful requests only, added when they end.
  inference.request.finished:
    # Not request_count, which rises twice for an OpenAI-style request.
    from:
      - { family: request_success, appears: after_request }
      - family: request_failure
        where: { err: [generation, incomplete] }
        appears: after_event
        attributes: { inference.finish_reason: error }
    note: Successes carry no finish reason. Requests that fail validation are left out.
  inference.request.rejected:
    from: { family: request_failure, where: { err: overloaded }, appears: after_event }
  inference.request.aborted:
    from: { family: request_failure, where: { err: dropped }, appears: after_event }
  inference.request.queue.duration:
    from: { family: request_queue_duration, appears: after_request }
    note: Successful requests only.
  inference.request.running:
    from: { family: batch_current_size, appears: optionally }
    note: The standard backend only.
  inference.request.waiting:
    from: { family: queue_size, appears: optionally }
    note: The standard backend only.

examples:
  - page: |
      # TYPE tgi_request_count counter
      tgi_request_count 14
      # TYPE tgi_request_success counter
      tgi_request_success 4
      # TYPE tgi_request_failure counter
      tgi_request_failure{err="generation"} 1
      tgi_request_failure{err="overloaded"} 2
      # TYPE tgi_request_generated_tokens histogram
      tgi_request_generated_tokens_bucket{le="+Inf"} 4
      tgi_request_generated_tokens_sum 310
      tgi_request_generated_tokens_count 4
    gives: { inference.request.finished: 5, inference.request.rejected: 2, inference.usage.output_tokens: 310 }
    lacks: inference.request.aborted
