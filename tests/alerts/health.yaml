rule_files: [../../helm/genai-bridge/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a target that stays down fires once, pushed and scraped; one that was removed or moved does not
    interval: 1m
    input_series:
      - series: 'genai_bridge_target_up{job="pushed", target="down"}'
        values: 1 1 0x20
      - series: 'genai_bridge_target_up{job="scraped", target="down"}'
        values: 1 1 0x20
      - series: 'genai_bridge_target_up{job="pushed", target="removed"}'
        values: 1 1 0 0
      - series: 'genai_bridge_target_up{instance="old", target="moved"}'
        values: 0x20
      - series: 'genai_bridge_target_up{instance="new", target="moved"}'
        values: 1x20
    promql_expr_test:
      - expr: count by (target) (ALERTS{alertname="GenAIBridgeTargetDown", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count by (target) (ALERTS{alertname="GenAIBridgeTargetDown", alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - { labels: '{target="down"}', value: 1 }

  - name: a missing instrument fires
    interval: 1m
    input_series:
      - series: 'genai_bridge_target_missing_instruments{target="upgraded"}'
        values: 0 0 2x20
      - series: 'genai_bridge_target_missing_instruments{target="well"}'
        values: 0x20
    promql_expr_test:
      - expr: count by (target) (ALERTS{alertname="GenAIBridgeInstrumentMissing", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count by (target) (ALERTS{alertname="GenAIBridgeInstrumentMissing", alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - { labels: '{target="upgraded"}', value: 1 }

  - name: lasting export failures fire, and one does not
    interval: 1m
    input_series:
      - series: 'genai_bridge_export_failures_total{instance="failing"}'
        values: 0+2x20
      - series: 'genai_bridge_export_failures_total{instance="once"}'
        values: 0 0 0 1x20
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="GenAIBridgeExportFailing", alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - { labels: '{instance="failing"}', value: 1 }

  - name: lost points fire, and merged ones do not
    interval: 1m
    input_series:
      - series: 'genai_bridge_export_points_total{outcome="sent"}'
        values: 0 0 40x5
      - series: 'genai_bridge_export_points_total{outcome="merged"}'
        values: 0 0 40x5
      - series: 'genai_bridge_export_points_total{outcome="rejected"}'
        values: 0 0 40x5
      - series: 'genai_bridge_export_points_total{outcome="expired"}'
        values: 0 0 40x5
    promql_expr_test:
      - expr: count by (outcome) (ALERTS{alertname="GenAIBridgeLosingPoints", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{outcome="rejected"}', value: 1 }
          - { labels: '{outcome="expired"}', value: 1 }

  - name: a silent bridge fires, unless another took its targets or it has none left
    interval: 1m
    input_series:
      - series: 'genai_bridge_target_up{instance="silent", target="a"}'
        values: 1x5
      - series: 'genai_bridge_targets{instance="silent"}'
        values: 1x5
      - series: 'genai_bridge_target_up{instance="replaced", target="b"}'
        values: 1x5
      - series: 'genai_bridge_target_up{instance="replaced", target="deleted"}'
        values: 1x2
      - series: 'genai_bridge_targets{instance="replaced"}'
        values: 1x5
      - series: 'genai_bridge_target_up{instance="successor", target="b"}'
        values: _x6 1x20
      - series: 'genai_bridge_targets{instance="successor"}'
        values: _x6 1x20
      - series: 'genai_bridge_target_up{instance="idle", target="c"}'
        values: 1x5
      - series: 'genai_bridge_targets{instance="idle"}'
        values: 1x5 0x20
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="GenAIBridgeSilent", alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{instance="silent"}', value: 1 }
      - expr: count by (severity) (ALERTS{alertname="GenAIBridgeAbsent", alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: silence from every bridge fires
    interval: 1m
    input_series:
      - series: 'genai_bridge_targets'
        values: 1x5
    promql_expr_test:
      - expr: count by (severity) (ALERTS{alertname="GenAIBridgeAbsent", alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (severity) (ALERTS{alertname="GenAIBridgeAbsent", alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - { labels: '{severity="critical"}', value: 1 }
