# Prometheus alert rules for the instruments of genai-bridge; docs/alerts.md explains them.
# A number followed by a comment with its name is a threshold. Edit it here, or set it in the chart's alerts.thresholds.
groups:
  - name: genai-bridge.serving
    rules:
      # Servers differ in their bounds, so each counts its slow requests at its own first bound from the threshold on.
      # PromQL cannot compare a label with a number: the quantile of a histogram with one bound turns `le` into one.
      - alert: GenAIFirstTokenSlow
        expr: |
          1 - (
            sum by (gen_ai_provider_name, gen_ai_request_model) (
              min without (le) (
                rate(gen_ai_server_time_to_first_token_seconds_bucket{gen_ai_request_stream!="false"}[3m])
                unless on (le) label_replace(
                  histogram_quantile(1,
                    label_replace(group by (le) (gen_ai_server_time_to_first_token_seconds_bucket), "bound", "$1", "le", "(.+)")
                    or label_replace(
                      label_replace(group by (le) (gen_ai_server_time_to_first_token_seconds_bucket), "bound", "$1", "le", "(.+)"),
                      "le", "+Inf", "", ""
                    )
                  ) < 0.5 # firstTokenP95Seconds
                  , "le", "$1", "bound", "(.+)"
                )
              )
            )
            / sum by (gen_ai_provider_name, gen_ai_request_model) (
              rate(gen_ai_server_time_to_first_token_seconds_bucket{gen_ai_request_stream!="false", le="+Inf"}[3m])
            )
          ) > 0.05
          and on (gen_ai_provider_name)
          group by (gen_ai_provider_name) ({__name__=~"inference_request_(finished_total|running)"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The p95 time to first token is over its threshold
          description: >-
            At least {{ $value | humanizePercentage }} of the requests for {{ $labels.gen_ai_request_model }} on
            {{ $labels.gen_ai_provider_name }} are slower. Compare queue wait with prefill time.

      - alert: GenAIQueueGrowing
        expr: |
          sum by (instance, gen_ai_provider_name, gen_ai_request_model, inference_role) (
            avg_over_time(inference_request_waiting[2m])
          )
          - sum by (instance, gen_ai_provider_name, gen_ai_request_model, inference_role) (
            avg_over_time(inference_request_waiting[2m] offset 10m)
          )
          > 10 # queueGrowthRequests
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A server's queue is growing
          description: >-
            {{ $labels.instance }} has {{ $value | humanize }} more requests waiting than ten minutes ago.
            Add capacity, or send it less.

      - alert: GenAIKVCacheSaturated
        expr: |
          max by (instance, gen_ai_provider_name, gen_ai_request_model, inference_role) (
            avg_over_time(inference_kv_cache_utilization_ratio[3m])
          )
          > 0.9 # kvCacheUtilization
          and on (instance) rate(inference_request_preempted_total[3m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A KV cache is full, and requests are being preempted
          description: >-
            Live requests hold {{ $value | humanizePercentage }} of the KV cache of {{ $labels.instance }}.
            Add capacity, or lower the batch size or max_tokens.

      - alert: GenAIRequestsFailing
        expr: |
          sum by (gen_ai_provider_name, gen_ai_request_model) (rate(inference_request_finished_total{error_type!=""}[3m]))
          / sum by (gen_ai_provider_name, gen_ai_request_model) (
            rate(inference_request_finished_total{inference_finish_reason!="abort"}[3m])
          )
          > 0.05 # errorRatio
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Requests are ending in errors
          description: >-
            {{ $value | humanizePercentage }} of the requests for {{ $labels.gen_ai_request_model }} on
            {{ $labels.gen_ai_provider_name }} fail. See the servers' logs.

      # The only sign of errors on an engine that gives no finish reason.
      - alert: GenAIServerErrors
        expr: |
          sum by (gen_ai_provider_name, gen_ai_request_model) (
            rate(inference_http_responses_total{inference_http_status_class="5xx"}[3m])
          )
          / sum by (gen_ai_provider_name, gen_ai_request_model) (rate(inference_http_responses_total[3m]))
          > 0.05 # errorRatio
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Inference routes are answering 5xx
          description: >-
            {{ $value | humanizePercentage }} of the responses for {{ $labels.gen_ai_request_model }} on
            {{ $labels.gen_ai_provider_name }} are 5xx. See the servers' logs.

  # The last hour must stand out from the same hour yesterday, which excuses a daily peak, and from the day before it,
  # which excuses a quiet hour yesterday. Reading a day of samples is costly, hence the interval.
  - name: genai-bridge.spend
    interval: 5m
    rules:
      - alert: GenAITokenSpendUnusual
        expr: |
          sum by (gen_ai_request_model) (increase(inference_usage_input_tokens_total[1h])) > 100000
          > sum by (gen_ai_request_model) (increase(inference_usage_input_tokens_total[1h] offset 1d))
          * 3 # tokenSpendFactor
          > sum by (gen_ai_request_model) (increase(inference_usage_input_tokens_total[1d] offset 1h)) / 24
          * 3 # tokenSpendFactor
        for: 15m
        labels: { severity: warning, gen_ai_token_type: input }
        annotations: &spend
          summary: A model is using far more tokens than usual
          description: >-
            {{ $labels.gen_ai_request_model }} used {{ $value | humanize }} tokens in the last hour.
            Look for a new client, or one that retries in a loop.

      - alert: GenAITokenSpendUnusual
        expr: |
          sum by (gen_ai_request_model) (increase(inference_usage_output_tokens_total[1h])) > 100000
          > sum by (gen_ai_request_model) (increase(inference_usage_output_tokens_total[1h] offset 1d))
          * 3 # tokenSpendFactor
          > sum by (gen_ai_request_model) (increase(inference_usage_output_tokens_total[1d] offset 1h)) / 24
          * 3 # tokenSpendFactor
        for: 15m
        labels: { severity: warning, gen_ai_token_type: output }
        annotations: *spend

  # Over OTLP these metrics come once a minute and get no end marker, so a sample counts for 150 s, not five minutes.
  # They are grouped by target because they may come both pushed and scraped, or from two bridges during a handover.
  - name: genai-bridge.health
    rules:
      - alert: GenAIBridgeTargetDown
        expr: max by (target) (last_over_time(genai_bridge_target_up[150s])) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An inference server cannot be scraped
          description: Every scrape of {{ $labels.target }} fails. The bridge's log says why.

      - alert: GenAIBridgeInstrumentMissing
        expr: min by (target) (last_over_time(genai_bridge_target_missing_instruments[150s])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A server has stopped giving an expected instrument
          description: >-
            {{ $labels.target }} lacks {{ $value }} of its instruments, so alerts on them cannot fire.
            An upgrade may have renamed a family: run genai-bridge inspect on its page.

      - alert: GenAIBridgeExportFailing
        expr: rate(genai_bridge_export_failures_total[3m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A bridge's exports keep failing
          description: The log of {{ $labels.instance }} has the destination's answer.

      - alert: GenAIBridgeLosingPoints
        expr: increase(genai_bridge_export_points_total{outcome=~"rejected|expired"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A bridge has lost points
          description: "{{ $labels.instance }} lost about {{ $value | humanize }} points as {{ $labels.outcome }}."

      # A bridge that cannot export cannot push the news either. One whose targets another took over was only replaced.
      - alert: GenAIBridgeSilent
        expr: |
          group by (job, instance) (present_over_time(genai_bridge_target_up[1h]))
          unless on (job, instance) present_over_time(genai_bridge_targets[150s])
          unless on (job, instance) (
            present_over_time(genai_bridge_target_up[1h]) and on (target) present_over_time(genai_bridge_target_up[150s])
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A bridge has gone silent, and no other has its targets
          description: "{{ $labels.instance }} has stopped, or cannot export."

      - alert: GenAIBridgeAbsent
        expr: absent_over_time(genai_bridge_targets[150s])
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No bridge is reporting
          description: Every bridge has stopped or cannot export, so no alert on the fleet can fire.
