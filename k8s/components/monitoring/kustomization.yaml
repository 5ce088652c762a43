# For clusters that run the Prometheus Operator, and Grafana with its dashboard sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - rules.yaml
configMapGenerator:
  - name: deadpan-dashboard
    files: [deadpan.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: { grafana_dashboard: "1" }
