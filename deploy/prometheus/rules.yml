# Gauges are reduced with max, because two workers may both report a partition while it moves.
groups:
  - name: churnwatch
    rules:
      - alert: ChurnwatchNoWorker
        expr: absent(up{job="churnwatch"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker answers. Read the last lines of a worker's log, and run `churnwatch doctor`.

      - alert: ChurnwatchStalled
        expr: |
          sum(churnwatch_lag_records{job="churnwatch"}) > 0
          unless sum(rate(churnwatch_events_total{job="churnwatch"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Records wait and none is processed. Check Redis and Kafka with `churnwatch doctor`.

      - alert: ChurnwatchFallingBehind
        expr: |
          sum(max by (topic, partition) (churnwatch_lag_records{job="churnwatch"})) > 100000
          and sum(max by (topic, partition) (churnwatch_lag_records{job="churnwatch"}))
            > sum(max by (topic, partition) (churnwatch_lag_records{job="churnwatch"} offset 10m))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Lag is large and growing. Add workers, up to one for each partition.

      - alert: ChurnwatchNoInput
        expr: |
          max(up{job="churnwatch"}) == 1
          unless sum(rate(churnwatch_events_total{job="churnwatch"}[1h])) > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: No record has arrived for hours, so nobody is being scored. Check the feed.

      - alert: ChurnwatchFeedOutage
        expr: max(churnwatch_feed_outage{job="churnwatch"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The last full day was far below the usual volume. Check the feed, and send what is missing.

      - alert: ChurnwatchRefusingRecords
        expr: |
          sum by (topic) (rate(churnwatch_events_total{job="churnwatch", result="refused"}[15m]))
          / sum by (topic) (rate(churnwatch_events_total{job="churnwatch"}[15m])) > 0.01
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of {{ $labels.topic }} is refused. The dead-letters topic has the reasons.

      - alert: ChurnwatchRecoveringOften
        expr: sum(rate(churnwatch_recoveries_total{job="churnwatch"}[5m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: Partitions keep being dropped and loaded again. The workers' log names the cause.

      - alert: ChurnwatchSlowAlerts
        expr: |
          histogram_quantile(0.95, sum by (le) (rate(churnwatch_alert_latency_seconds_bucket{job="churnwatch"}[30m])))
          > 60
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: One alert in twenty leaves over a minute after its event. Look at lag.

      - alert: ChurnwatchNoAlerts
        expr: |
          sum(increase(churnwatch_events_total{job="churnwatch", result="applied"}[2d])) > 0
          unless sum(increase(churnwatch_alerts_total{job="churnwatch"}[2d])) > 0
        for: 1d
        labels: { severity: info }
        annotations:
          summary: Events flow but nobody is alerted. That is expected until the windows fill; else see the suppressions.

      - alert: ChurnwatchDrift
        expr: max by (feature) (churnwatch_drift{job="churnwatch"}) > 0.25
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.feature }} has moved away from the training data. Check the feed, then retrain."
