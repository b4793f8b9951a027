apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: churnwatch-worker
spec:
  scaleTargetRef: { name: churnwatch-worker }
  minReplicaCount: 2
  maxReplicaCount: 12 # `partitions` in churnwatch.toml
  advanced:
    horizontalPodAutoscalerConfig:
      # Moving a partition costs a load of its state, so a short burst adds nobody.
      behavior:
        scaleUp: { stabilizationWindowSeconds: 120 }
        scaleDown: { stabilizationWindowSeconds: 900 }
  triggers:
    # The workers' own measure of lag, so KEDA needs no credentials for Kafka.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(max by (topic, partition) (churnwatch_lag_records{job="churnwatch", namespace="churnwatch"}))
        threshold: "1000000" # records behind, for each worker
