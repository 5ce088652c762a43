apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - name: deadpan
    newTag: gpu
patches:
  - path: deployment.yaml
