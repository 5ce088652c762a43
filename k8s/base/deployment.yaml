apiVersion: apps/v1
kind: Deployment
metadata:
  name: deadpan
  labels:
    app.kubernetes.io/name: deadpan
spec:
  # No replicas field: the autoscaler owns it, and applying again would reset it.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: deadpan
  template:
    metadata:
      labels:
        app.kubernetes.io/name: deadpan
    spec:
      automountServiceAccountToken: false
      # A Service named deadpan would otherwise set DEADPAN_PORT to "tcp://...".
      enableServiceLinks: false
      # The preStop delay, the drain and the longest deadline (280 s). An idle pod exits at once.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: deadpan
      containers:
        - name: deadpan
          image: deadpan
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: DEADPAN_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: deadpan
                  key: api-keys
          resources:
            # The CPU limit sets the number of scoring threads.
            requests: { cpu: "2", memory: 384Mi }
            limits: { cpu: "2", memory: 1Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
            terminationGracePeriodSeconds: 15 # a hung pod has nothing to finish
          lifecycle:
            preStop: # time for every node to stop routing here
              sleep: { seconds: 5 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp # where several processes share their metrics
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 64Mi }
