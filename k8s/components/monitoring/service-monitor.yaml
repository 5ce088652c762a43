apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: deadpan
spec:
  jobLabel: app.kubernetes.io/name # the rules expect job="deadpan"
  selector:
    matchLabels:
      app.kubernetes.io/name: deadpan
  endpoints:
    - port: http
      interval: 15s
