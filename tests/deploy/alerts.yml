# For `promtool test rules`. Gateway `a` has every trouble, and `b` only sheds and cancels guesses.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="shellgames", instance="a"}', values: 0x15}
      - {series: 'shellgames_ready{instance="a"}', values: 0x15}
      - {series: 'shellgames_store_failing{instance="a"}', values: 1x15}
      - {series: 'shellgames_events_lost_total{instance="a"}', values: 0+1x15}
      - {series: 'shellgames_sink_lost_total{instance="a"}', values: 0+1x15}
      - {series: 'shellgames_disk_free_bytes{instance="a"}', values: 1e9x15}
      - {series: 'shellgames_logged_events_total{eventid="shellgames.fault"}', values: 0+1x15}
      - {series: 'shellgames_model_requests_total{job="a", outcome="ok"}', values: 7x15}
      - {series: 'shellgames_model_requests_total{job="a", outcome="timeout"}', values: 0+1x15}
      - {series: 'up{job="shellgames", instance="b"}', values: 1x15}
      - {series: 'shellgames_ready{instance="b"}', values: 1x15}
      - {series: 'shellgames_store_failing{instance="b"}', values: 0x15}
      - {series: 'shellgames_events_lost_total{instance="b"}', values: 7x15}
      - {series: 'shellgames_disk_free_bytes{instance="b"}', values: 2e9x15}
      - {series: 'shellgames_model_requests_total{job="b", outcome="ok"}', values: 0+2x15}
      - {series: 'shellgames_model_requests_total{job="b", outcome="timeout"}', values: 0+1x15}
      - {series: 'shellgames_model_requests_total{job="b", outcome="overload"}', values: 0+9x15}
      - {series: 'shellgames_model_requests_total{job="b", outcome="cancelled"}', values: 0+9x15}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", instance!="b", job!="b"})
        eval_time: 15m
        exp_samples: [{value: 8}]
      - expr: ALERTS{instance="b"} or ALERTS{job="b"}
        eval_time: 15m
