# For the Prometheus Operator, which ignores the pods' prometheus.io annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: realtime-guard
spec:
  # Without this the job would be NAMESPACE/realtime-guard, which the alert rules do not select.
  jobLabel: job
  selector:
    matchLabels:
      app.kubernetes.io/name: realtime-guard
  podMetricsEndpoints:
    - port: admin
