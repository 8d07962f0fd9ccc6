rule_files: [../../helm/genai-bridge/files/alerts.yaml]
evaluation_interval: 5m
tests:
  # Twelve samples an hour. The rise begins after 30 hours.
  - name: five times the usual fires, for each direction apart
    interval: 5m
    input_series:
      - series: 'inference_usage_input_tokens_total{gen_ai_request_model="prompts"}'
        values: 0+10000x360 3650000+50000x30
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="prompts"}'
        values: 0+10000x390
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="answers"}'
        values: 0+10000x360 3650000+50000x30
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="doubled"}'
        values: 0+10000x360 3620000+20000x30
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="tiny"}'
        values: 0+10x360 3650+50x30
    promql_expr_test:
      - expr: count by (gen_ai_request_model) (ALERTS{alertname="GenAITokenSpendUnusual", alertstate="firing"})
        eval_time: 30h
        exp_samples: []
      - expr: count by (gen_ai_request_model, gen_ai_token_type) (ALERTS{alertname="GenAITokenSpendUnusual", alertstate="firing"})
        eval_time: 32h
        exp_samples:
          - { labels: '{gen_ai_request_model="prompts", gen_ai_token_type="input"}', value: 1 }
          - { labels: '{gen_ai_request_model="answers", gen_ai_token_type="output"}', value: 1 }

  - name: a daily peak, a quiet hour yesterday, a restart and a new model do not fire
    interval: 5m
    input_series:
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="peak"}'
        values: 0x72 50000+50000x29 1500000x257 1550000+50000x29
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="quiet"}'
        values: 0+20000x72 1440000x29 1460000+20000x290
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="restart"}'
        values: 0+20000x375 0+20000x15
      - series: 'inference_usage_output_tokens_total{gen_ai_request_model="new"}'
        values: _x340 0+50000x50
    promql_expr_test:
      - expr: count by (gen_ai_request_model) (ALERTS{alertname="GenAITokenSpendUnusual", alertstate="firing"})
        eval_time: 32h
        exp_samples: []
