# Set the repo, and the path in both Kustomizations. Leave `force` and `wait` off: the first restarts running
# jobs, and the second reports a queued gang as failed.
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
# Flux tries every object before it creates any, and the cluster refuses a Pod whose ServiceAccount is missing, or a job
# whose queue or runtime is. This one creates those, and the kinds that Flux applies first anyway, if they are missing.
# `training` then takes them over. It has no `dependsOn`, which would hold up every commit for half a minute.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: training-prerequisites
  namespace: flux-system
spec:
  sourceRef:
    kind: GitRepository
    name: training
  path: ./rendered
  interval: 10m
  retryInterval: 30s
  prune: false
  patches:
    - target:
        kind: .*
      patch: |
        apiVersion: v1
        kind: Any
        metadata:
          name: any
          annotations:
            kustomize.toolkit.fluxcd.io/ssa: Ignore
    - target:
        kind: CustomResourceDefinition|Namespace|ClusterRole|.*Class|ServiceAccount|Queue|TrainingRuntime|ClusterTrainingRuntime
      patch: |
        apiVersion: v1
        kind: Any
        metadata:
          name: any
          annotations:
            kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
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
  retryInterval: 30s # for a commit that brings a job together with its prerequisite
  prune: true # an edit makes a new gang, and this removes the old one
