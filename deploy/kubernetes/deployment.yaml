apiVersion: apps/v1
kind: Deployment
metadata:
  name: realtime-guard
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        # The alert rules select job="realtime-guard". Discovery by annotation copies a pod's labels
        # to its scrapes, and pod-monitor.yaml takes the job from this one.
        job: realtime-guard
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9433"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before SIGTERM, then twice drain_timeout and 10 s more.
      terminationGracePeriodSeconds: 65
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: realtime-guard
      containers:
        - name: realtime-guard
          image: realtime-guard
          args: [serve, --config, /etc/realtime-guard/realtime-guard.toml]
          ports:
            - { name: postgres, containerPort: 6433 }
            - { name: admin, containerPort: 9433 }
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 3
          # Keeps accepting until the Service has stopped sending connections.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/realtime-guard, readOnly: true }
      volumes:
        - name: config
          configMap:
            name: realtime-guard
