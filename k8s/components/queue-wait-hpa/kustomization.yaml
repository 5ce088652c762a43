# Also scale on the time that single requests wait. It needs the monitoring component, and an
# adapter that serves its recorded series through the custom metrics API.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: HorizontalPodAutoscaler, name: deadpan }
    patch: |
      - op: add
        path: /spec/metrics/-
        value:
          type: Pods
          pods:
            metric: { name: "deadpan:queue_wait_seconds:mean1m" }
            target: { type: AverageValue, averageValue: 25m }
