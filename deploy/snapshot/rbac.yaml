# All that `muster snapshot` and `--live` need, and an account that has no more.
# Only Nodes and Pods are required. Without another rule, the checks that need its kinds stay silent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-snapshot
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, resourcequotas, limitranges, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]

  # Whether what a Pod names exists. muster asks only for names, and for the ConfigMaps that are a policy's params, but
  # this rule would let the account read all of them. Take `configmaps` out if yours hold anything private.
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [list]

  # Devices that Pods claim.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [resource.nvidia.com]
    resources: [computedomains]
    verbs: [list]

  # Queues.
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, podgroups]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses, workloads]
    verbs: [list]
  - apiGroups: [scheduling.run.ai]
    resources: [queues]
    verbs: [list]

  # Which Pods the scheduler would rather not preempt.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]

  # The policies that jobs and their Pods must pass. If a policy's params are no ConfigMaps, add a rule to list their kind.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]

  # `muster snapshot --crds`.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]

  # The jobs that operators run.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list]
  - apiGroups: [pytorch.kubeflow.org]
    resources: [pytorchjobs]
    verbs: [list]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [flinkoperator.k8s.io]
    resources: [flinkclusters]
    verbs: [list]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs, trainingruntimes, clustertrainingruntimes]
    verbs: [list]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [list]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: ["*"] # each cluster installs DfJob in a group of its own
    resources: [dfjobs]
    verbs: [list]

  # The dashboard link of `muster status`.
  - apiGroups: [""]
    resources: [endpoints]
    resourceNames: [tf-job-dashboard]
    verbs: [list]
---
apiVersion: v1
kind: Namespace
metadata:
  name: muster
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: snapshot
  namespace: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-snapshot
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-snapshot
subjects:
  - kind: ServiceAccount
    name: snapshot
    namespace: muster
