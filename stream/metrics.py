"""The worker's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

EVENTS = Counter("churnwatch_events", "Records taken from the inputs", ["topic", "result"])
DEAD_LETTERS = Counter("churnwatch_dead_letters", "Records refused", ["reason"])
ALERTS = Counter("churnwatch_alerts", "Alerts raised", ["trigger"])
SUPPRESSED = Counter("churnwatch_alerts_suppressed", "Scores over the threshold that raised no alert", ["reason"])
RECOVERIES = Counter("churnwatch_recoveries", "Times that a partition was dropped, to be loaded again", ["cause"])
ALERT_LATENCY = Histogram(
    "churnwatch_alert_latency_seconds",
    "From the Kafka timestamp of a batch's oldest record to the commit of the batch's alerts",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600),
)
LAG = Gauge("churnwatch_lag_records", "Records not yet processed", ["topic", "partition"])
SUBSCRIBERS = Gauge("churnwatch_subscribers", "Subscribers held", ["partition"])
WAITING = Gauge("churnwatch_waiting_events", "Events that wait for their day to begin", ["partition"])
OUTAGE = Gauge("churnwatch_feed_outage", "1 if the feed's last full day was an outage", ["partition"])


def forget_partition(partition: int) -> None:
    for gauge in (LAG, SUBSCRIBERS, WAITING, OUTAGE):
        gauge.remove_by_labels({"partition": str(partition)})
