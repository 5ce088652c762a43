apiVersion: apps/v1
kind: Deployment
metadata:
  name: deadpan
spec:
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: deadpan
          env:
            # Tokenising is the limit, so one process for each core shares the card.
            - name: DEADPAN_PROCESSES
              value: "6"
          resources:
            requests: { cpu: "6", memory: 8Gi }
            limits: { cpu: "6", memory: 16Gi, nvidia.com/gpu: 1 }
