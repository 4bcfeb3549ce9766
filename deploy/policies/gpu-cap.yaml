# No PyTorchJob takes more GPUs than the ConfigMap allows. A job's GPU count may be a number or a string, so the policy
# reads it with `int`: `quantity` takes only strings.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-cap
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [pytorchjobs]
  variables:
    - name: gpus
      expression: >-
        object.spec.pytorchReplicaSpecs.transformList(name, role,
          role.template.spec.containers.map(c, int(c.?resources.limits['nvidia.com/gpu'].orValue(0))).sum()
            * role.?replicas.orValue(1)
        ).sum()
  validations:
    - expression: variables.gpus <= int(params.data.gpusPerJob)
      messageExpression: "'the job asks for %d GPUs, and may have %s'.format([variables.gpus, params.data.gpusPerJob])"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-cap
spec:
  policyName: gpu-cap
  validationActions: [Deny]
  paramRef: {name: gpu-cap, namespace: kube-public, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-cap
  namespace: kube-public
data:
  gpusPerJob: "64"
