apiVersion: v1
kind: Service
metadata:
  name: realtime-guard
spec:
  ports:
    - { name: postgres, port: 5432, targetPort: postgres }
