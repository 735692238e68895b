apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# pod-monitor.yaml needs the Prometheus Operator. Add it here if the cluster has that.
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]

labels:
  - pairs:
      app.kubernetes.io/name: realtime-guard
    includeSelectors: true

# Build the image from deploy/Dockerfile, push it, and add its newName here.
images:
  - name: realtime-guard
    newTag: 0.1.0

# A change to the file gives the ConfigMap a new name, which rolls the pods.
configMapGenerator:
  - name: realtime-guard
    files: [realtime-guard.toml]
