apiVersion: v1
kind: Service
metadata:
  name: deadpan
  labels:
    app.kubernetes.io/name: deadpan
spec:
  selector:
    app.kubernetes.io/name: deadpan
  ports:
    - name: http
      port: 80
      targetPort: http
