# Set the repo, the path and the namespace. Keep `syncPolicy` and `ignoreDifferences` as they are, and add no
# Force or Replace option: those restart running jobs.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: training
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://example.com/ml/training.git
    targetRevision: main
    path: .
    plugin:
      name: muster
      # parameters:
      #   - name: env
      #     string: prod
  destination:
    server: https://kubernetes.default.svc
    namespace: training
  syncPolicy:
    automated:
      prune: true # an edit makes a new gang, and this removes the old one
      allowEmpty: true # so that the last job can be removed
      selfHeal: true
    syncOptions:
      - ApplyOutOfSyncOnly=true
      - RespectIgnoreDifferences=true
  # What muster made is never patched in place. Edits to your own objects are still applied.
  ignoreDifferences:
    - kind: Pod
      jqPathExpressions: &made
        - 'select(.metadata.labels["muster/job"]) | .spec, .data'
    - kind: ConfigMap
      jqPathExpressions: *made
    - group: batch
      kind: Job
      jqPathExpressions: *made
    - group: apps
      kind: "*"
      jqPathExpressions: *made
