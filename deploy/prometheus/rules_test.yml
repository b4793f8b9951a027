# promtool test rules rules_test.yml. Each case lists every alert that fires.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: healthy, with a backlog that shrinks
    interval: 1m
    input_series:
      - { series: 'up{job="churnwatch"}', values: 1x480 }
      - { series: 'churnwatch_events_total{job="churnwatch", topic="cdr", result="applied"}', values: 0+10000x480 }
      - { series: 'churnwatch_events_total{job="churnwatch", topic="cdr", result="refused"}', values: 0+10x480 }
      - { series: 'churnwatch_lag_records{job="churnwatch", topic="cdr", partition="0"}', values: 900000-1000x480 }
      - { series: 'churnwatch_recoveries_total{job="churnwatch", cause="redis"}', values: 0x400 3x80 }
      - { series: 'churnwatch_feed_outage{job="churnwatch", partition="0"}', values: 0x480 }
      - { series: 'churnwatch_drift{job="churnwatch", feature="calls_7d"}', values: 0.05x480 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 8h, exp_samples: [] }

  - name: no worker
    interval: 1m
    input_series:
      - { series: 'up{job="churnwatch"}', values: 0x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="ChurnwatchNoWorker"}', value: 1 }]

  - name: stalled before the first record
    interval: 1m
    input_series:
      - { series: 'up{job="churnwatch"}', values: 1x480 }
      - { series: 'churnwatch_lag_records{job="churnwatch", topic="cdr", partition="0"}', values: 5x480 }
    promql_expr_test:
      - expr: *firing
        eval_time: 8h
        exp_samples:
          - { labels: '{alertname="ChurnwatchStalled"}', value: 1 }
          - { labels: '{alertname="ChurnwatchNoInput"}', value: 1 }

  - name: working, with everything else wrong
    interval: 1m
    input_series:
      - { series: 'up{job="churnwatch"}', values: 1x1500 }
      - { series: 'churnwatch_events_total{job="churnwatch", topic="cdr", result="applied"}', values: 0+1000x1500 }
      - { series: 'churnwatch_events_total{job="churnwatch", topic="cdr", result="refused"}', values: 0+50x1500 }
      - { series: 'churnwatch_lag_records{job="churnwatch", topic="cdr", partition="0"}', values: 0+1000x1500 }
      - { series: 'churnwatch_recoveries_total{job="churnwatch", cause="redis"}', values: 0+1x1500 }
      - { series: 'churnwatch_feed_outage{job="churnwatch", partition="0"}', values: 1x1500 }
      - { series: 'churnwatch_drift{job="churnwatch", feature="calls_7d"}', values: 0.4x1500 }
      - { series: 'churnwatch_alert_latency_seconds_bucket{job="churnwatch", le="60.0"}', values: 0+1x1500 }
      - { series: 'churnwatch_alert_latency_seconds_bucket{job="churnwatch", le="600.0"}', values: 0+2x1500 }
      - { series: 'churnwatch_alert_latency_seconds_bucket{job="churnwatch", le="+Inf"}', values: 0+2x1500 }
    promql_expr_test:
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="ChurnwatchFallingBehind"}', value: 1 }
          - { labels: '{alertname="ChurnwatchFeedOutage"}', value: 1 }
          - { labels: '{alertname="ChurnwatchRefusingRecords"}', value: 1 }
          - { labels: '{alertname="ChurnwatchRecoveringOften"}', value: 1 }
          - { labels: '{alertname="ChurnwatchSlowAlerts"}', value: 1 }
          - { labels: '{alertname="ChurnwatchNoAlerts"}', value: 1 }
          - { labels: '{alertname="ChurnwatchDrift"}', value: 1 }
