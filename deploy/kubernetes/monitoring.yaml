apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: churnwatch
spec:
  jobLabel: app.kubernetes.io/name # makes job="churnwatch", which the rules and the dashboard select
  selector:
    matchLabels: { app.kubernetes.io/name: churnwatch }
  podMetricsEndpoints:
    - { port: web, path: /metrics, interval: 15s }
