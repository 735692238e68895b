apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: realtime-guard
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: realtime-guard
