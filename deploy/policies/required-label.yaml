# Every training job says which team pays for it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: team-label
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [kubeflow.org, trainer.kubeflow.org, batch.volcano.sh, ray.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [pytorchjobs, mpijobs, trainjobs, jobs, rayjobs]
  validations:
    - expression: object.metadata.?labels.team.hasValue()
      message: every job needs the label `team`
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: team-label
spec:
  policyName: team-label
  validationActions: [Deny]
