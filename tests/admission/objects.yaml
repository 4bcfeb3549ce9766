# Objects of the built-in kinds, each with what sets off a default or makes a controller add something.
# What is made of an object has the name of that object in its own.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: storageclass, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/a
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment, labels: {own: a}, annotations: {own: a}}
spec:
  minReadySeconds: 5
  selector: {matchLabels: {app: deployment}}
  template:
    metadata: {labels: {app: deployment}, annotations: {inner: a}, finalizers: [example.com/a]}
    spec:
      containers: [{name: a, image: a:1, resources: {limits: {nvidia.com/gpu: 1}}}]
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              metadata: {labels: {inner: a}}
              spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: statefulset}
spec:
  serviceName: peers
  selector: {matchLabels: {app: statefulset}}
  template:
    metadata: {labels: {app: statefulset}}
    spec:
      containers: [{name: a, image: a:1}]
      volumes: [{name: own}, {name: data}]
  volumeClaimTemplates:
    - metadata: {name: data, labels: {inner: a}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: owning}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  updateStrategy: {type: RollingUpdate}
  selector: {matchLabels: {app: owning}}
  template:
    metadata: {labels: {app: owning}}
    spec: {containers: [{name: a, image: a:1, resources: {limits: {nvidia.com/gpu: 1}}}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemonset}
spec:
  selector: {matchLabels: {app: daemonset}}
  template:
    metadata: {labels: {app: daemonset}}
    spec:
      hostNetwork: true
      tolerations: [{key: own, operator: Exists}, {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
      containers: [{name: a, image: a:1}]
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: replicaset}
spec:
  selector: {matchLabels: {app: replicaset}}
  template:
    metadata: {labels: {app: replicaset}}
    spec: {containers: [{name: a, image: a:1}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: replicationcontroller}
spec:
  template:
    metadata: {labels: {app: replicationcontroller}}
    spec: {containers: [{name: a, image: a:1}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 1
  backoffLimitPerIndex: 1
  template:
    spec: {restartPolicy: Never, containers: [{name: a, image: a:1, env: [{name: OWN, value: a}]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  selector: {matchLabels: {app: manual}}
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template:
    metadata: {labels: {app: manual}}
    spec: {restartPolicy: Never, containers: [{name: a, image: a:1}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: labelled}
spec:
  template:
    metadata: {labels: {inner: a}}
    spec: {restartPolicy: Never, containers: [{name: a, image: a:1}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cronjob}
spec:
  schedule: "@yearly"
  jobTemplate:
    metadata: {annotations: {inner: a}}
    spec:
      completionMode: Indexed
      completions: 1
      template:
        spec: {restartPolicy: Never, containers: [{name: a, image: a:1}]}
---
apiVersion: v1
kind: Service
metadata: {name: nodeport}
spec: {type: NodePort, sessionAffinity: ClientIP, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80, targetPort: 0}]}
---
apiVersion: v1
kind: Service
metadata: {name: portless}
spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: a}}
---
apiVersion: v1
kind: Service
metadata: {name: external}
spec: {type: ExternalName, externalName: example.com}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim}
spec: {accessModes: [ReadWriteMany], storageClassName: "", resources: {requests: {storage: 1024Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 1024Gi}, nfs: {server: a, path: /a}}
---
apiVersion: v1
kind: Secret
metadata: {name: secret}
stringData: {key: value}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: configmap}
data: {empty: ""}
---
apiVersion: v1
kind: Namespace
metadata: {name: namespace}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limitrange, namespace: namespace}
spec: {limits: [{type: Container, max: {cpu: 2000m}, min: {memory: 1Mi}}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: resourcequota, namespace: namespace}
spec: {hard: {pods: 10}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: networkpolicy}
spec: {egress: [{ports: [{port: 80}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rolebinding}
roleRef: {apiGroup: "", kind: Role, name: a}
subjects: [{kind: User, name: a}, {kind: ServiceAccount, name: a}]
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: priorityclass}
value: 1
globalDefault: false
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: autoscaler}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: deployment}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budget}
spec: {minAvailable: 1, selector: {matchLabels: {app: a}}}
