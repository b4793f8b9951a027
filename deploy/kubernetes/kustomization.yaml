# Set the image and churnwatch.toml, and create the secret: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: churnwatch
resources:
  - worker.yaml
  - models.yaml
  - monitoring.yaml # needs the Prometheus Operator
  - scaling.yaml # needs KEDA; without it, set `replicas` in worker.yaml
images:
  - name: churnwatch-worker
    newName: registry.example.com/churnwatch-worker
    newTag: 0.2.0
configMapGenerator:
  - name: churnwatch
    files: [churnwatch.toml]
