rule_files: [../../helm/genai-bridge/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: six slow requests in a hundred fire after five minutes, and four do not
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="vllm"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", gen_ai_request_model="slow", le="0.25"}'
        values: 1000+10x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", gen_ai_request_model="slow", le="0.5"}'
        values: 1000+94x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", gen_ai_request_model="slow", le="1"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", gen_ai_request_model="slow", le="+Inf"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", gen_ai_request_model="fast", le="0.25"}'
        values: 1000+10x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", gen_ai_request_model="fast", le="0.5"}'
        values: 1000+96x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", gen_ai_request_model="fast", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_request_model) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
    alert_rule_test:
      - alertname: GenAIFirstTokenSlow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, gen_ai_provider_name: vllm, gen_ai_request_model: slow }
            exp_annotations:
              summary: The p95 time to first token is over its threshold
              description: At least 6% of the requests for slow on vllm are slower. Compare queue wait with prefill time.

  - name: fast servers with different bounds do not fire, as they would if le were added
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="vllm"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="0.1"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="0.5"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="+Inf"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="0.2"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="2"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: slow requests add up over servers with different bounds
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="vllm"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="0.5"}'
        values: 1000+92x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="+Inf"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="0.4"}'
        values: 1000+50x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="0.6"}'
        values: 1000+92x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="b", gen_ai_provider_name="vllm", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{gen_ai_provider_name="vllm"}', value: 1 }

  - name: a bucket that straddles the threshold proves nothing
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="sglang"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", le="0.4"}'
        values: 1000+0x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", le="0.6"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: requests that do not stream are left out
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="sglang"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", gen_ai_request_stream="true", le="0.6"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", gen_ai_request_stream="true", le="+Inf"}'
        values: 1000+100x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", gen_ai_request_stream="false", le="0.6"}'
        values: 1000+0x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="sglang", gen_ai_request_stream="false", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: a gateway's instrument of the same name is left out
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="vllm"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="gateway", gen_ai_provider_name="openai", le="0.5"}'
        values: 1000+0x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="gateway", gen_ai_provider_name="openai", le="+Inf"}'
        values: 1000+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: an idle server does not fire
    interval: 1m
    input_series:
      - series: 'inference_request_running{gen_ai_provider_name="vllm"}'
        values: 1x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="0.5"}'
        values: 1000+0x20
      - series: 'gen_ai_server_time_to_first_token_seconds_bucket{instance="a", gen_ai_provider_name="vllm", le="+Inf"}'
        values: 1000+0x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIFirstTokenSlow", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
