rule_files: [../../helm/genai-bridge/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a growing queue fires, a prefill worker's too, and a long or briefly high one does not
    interval: 1m
    input_series:
      - series: 'inference_request_waiting{instance="ranks", inference_dp_rank="0"}'
        values: 0+1x30
      - series: 'inference_request_waiting{instance="ranks", inference_dp_rank="1"}'
        values: 0+0.5x30
      - series: 'inference_request_waiting{instance="prefill", inference_role="prefill"}'
        values: 0+2x30
      - series: 'inference_request_waiting{instance="steady"}'
        values: 50x30
      - series: 'inference_request_waiting{instance="spike"}'
        values: 0x15 90 0x14
      - series: 'inference_request_waiting{instance="slowly"}'
        values: 0+0.5x30
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="GenAIQueueGrowing", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="GenAIQueueGrowing", alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - { labels: '{instance="ranks"}', value: 1 }
          - { labels: '{instance="prefill"}', value: 1 }
      - expr: count by (instance) (ALERTS{alertname="GenAIQueueGrowing", alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - { labels: '{instance="ranks"}', value: 1 }
          - { labels: '{instance="prefill"}', value: 1 }

  - name: a full cache fires only with preemptions, and one full rank is enough
    interval: 1m
    input_series:
      - series: 'inference_kv_cache_utilization_ratio{instance="both", inference_dp_rank="0"}'
        values: 0.97x20
      - series: 'inference_kv_cache_utilization_ratio{instance="both", inference_dp_rank="1"}'
        values: 0.1x20
      - series: 'inference_request_preempted_total{instance="both"}'
        values: 0+3x20
      - series: 'inference_kv_cache_utilization_ratio{instance="full"}'
        values: 0.97x20
      - series: 'inference_request_preempted_total{instance="full"}'
        values: 7x20
      - series: 'inference_kv_cache_utilization_ratio{instance="preempting"}'
        values: 0.85x20
      - series: 'inference_request_preempted_total{instance="preempting"}'
        values: 0+3x20
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="GenAIKVCacheSaturated", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (instance) (ALERTS{alertname="GenAIKVCacheSaturated", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{instance="both"}', value: 1 }

  - name: errors count against all outcomes but aborts, with or without a reason
    interval: 1m
    input_series:
      - series: 'inference_request_finished_total{gen_ai_provider_name="vllm", inference_finish_reason="stop"}'
        values: 0+94x20
      - series: 'inference_request_finished_total{gen_ai_provider_name="vllm", inference_finish_reason="abort"}'
        values: 0+900x20
      - series: 'inference_request_finished_total{gen_ai_provider_name="vllm", inference_finish_reason="error", error_type="_OTHER"}'
        values: 0+6x20
      - series: 'inference_request_finished_total{gen_ai_provider_name="tgi"}'
        values: 0+96x20
      - series: 'inference_request_finished_total{gen_ai_provider_name="tgi", inference_finish_reason="error", error_type="_OTHER"}'
        values: 0+4x20
      - series: 'inference_request_finished_total{gen_ai_provider_name="sglang"}'
        values: 0+100x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIRequestsFailing", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIRequestsFailing", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{gen_ai_provider_name="vllm"}', value: 1 }

  - name: 5xx responses fire, and 4xx do not
    interval: 1m
    input_series:
      - series: 'inference_http_responses_total{gen_ai_provider_name="sglang", inference_http_status_class="2xx"}'
        values: 0+90x20
      - series: 'inference_http_responses_total{gen_ai_provider_name="sglang", inference_http_status_class="5xx"}'
        values: 0+10x20
      - series: 'inference_http_responses_total{gen_ai_provider_name="vllm", inference_http_status_class="4xx"}'
        values: 0+99x20
      - series: 'inference_http_responses_total{gen_ai_provider_name="vllm", inference_http_status_class="5xx"}'
        values: 0+1x20
    promql_expr_test:
      - expr: count by (gen_ai_provider_name) (ALERTS{alertname="GenAIServerErrors", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{gen_ai_provider_name="sglang"}', value: 1 }
