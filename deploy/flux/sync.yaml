# Set the repo and the path. Leave `force` and `wait` off: the first restarts running jobs, and the second reports a
# queued gang as failed.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: training
  namespace: flux-system
spec:
  url: https://example.com/ml/training.git
  ref:
    branch: main
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: training
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: training
  path: ./rendered
  interval: 10m
  prune: true # an edit makes a new gang, and this removes the old one
