# Health checks for job objects, as a patch for the Kustomization `training` of sync.yaml. It is Ready while every job
# runs, has finished or is suspended, and names the job when one fails or has not started within the timeout.
# Only for `emit = "jobs"`: Flux takes a bare Pod that waits for a node for a failure.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: training
  namespace: flux-system
spec:
  wait: true
  timeout: 2m # the next commit waits this long for a job that does not start
  # Flux heeds the expression for batch Jobs only under a named account. This is the one that it runs as anyway.
  serviceAccountName: kustomize-controller
  healthCheckExprs:
    - apiVersion: kubeflow.org/v1
      kind: PyTorchJob
      failed: &failed >-
        has(status.conditions) && status.conditions.exists(c, c.status == 'True' && c.type == 'Failed')
      current: &current >-
        has(status.conditions) && status.conditions.exists(c, c.status == 'True' &&
        c.type in ['Running', 'Succeeded', 'Suspended'])
    - {apiVersion: kubeflow.org/v1, kind: TFJob, failed: *failed, current: *current}
    - {apiVersion: kubeflow.org/v1, kind: XGBoostJob, failed: *failed, current: *current}
    - {apiVersion: kubeflow.org/v1, kind: PaddleJob, failed: *failed, current: *current}
    - {apiVersion: kubeflow.org/v1, kind: JAXJob, failed: *failed, current: *current}
    - {apiVersion: kubeflow.org/v2beta1, kind: MPIJob, failed: *failed, current: *current}
    # By Flux's own check, a batch Job is in progress until it completes.
    - apiVersion: batch/v1
      kind: Job
      failed: *failed
      current: >-
        has(status.conditions) && status.conditions.exists(c, c.status == 'True' && c.type in ['Complete', 'Suspended']) ||
        has(status.ready) && status.ready > 0 || has(status.succeeded) && status.succeeded > 0
    # A TrainJob or a JobSet that runs has no condition, only counts.
    - apiVersion: trainer.kubeflow.org/v1alpha1
      kind: TrainJob
      failed: *failed
      current: >-
        has(status.conditions) && status.conditions.exists(c, c.status == 'True' && c.type in ['Complete', 'Suspended']) ||
        has(status.jobsStatus) && status.jobsStatus.exists(j, has(j.ready) && j.ready > 0)
    - apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      failed: *failed
      current: >-
        has(status.conditions) && status.conditions.exists(c, c.status == 'True' && c.type in ['Completed', 'Suspended']) ||
        has(status.replicatedJobsStatus) && status.replicatedJobsStatus.exists(j, has(j.ready) && j.ready > 0)
    - apiVersion: batch.volcano.sh/v1alpha1
      kind: Job
      failed: has(status.state) && has(status.state.phase) && status.state.phase in ['Failed', 'Terminated']
      current: has(status.state) && has(status.state.phase) && status.state.phase in ['Running', 'Completing', 'Completed', 'Aborted']
    - apiVersion: flinkoperator.k8s.io/v1beta1
      kind: FlinkCluster
      failed: >-
        has(status.components) && has(status.components.job) &&
        status.components.job.state in ['Failed', 'DeployFailed', 'Lost']
      current: >-
        has(status.components) && has(status.components.job) ?
        status.components.job.state in ['Running', 'Succeeded', 'Cancelled'] :
        has(status.state) && status.state in ['Running', 'Stopped']
    - apiVersion: ray.io/v1
      kind: RayJob
      failed: >-
        has(status.jobStatus) && status.jobStatus == 'FAILED' ||
        has(status.jobDeploymentStatus) && status.jobDeploymentStatus in ['Failed', 'ValidationFailed']
      current: has(status.jobDeploymentStatus) && status.jobDeploymentStatus in ['Running', 'Complete', 'Suspended']
    - apiVersion: ray.io/v1
      kind: RayCluster
      failed: has(status.state) && status.state == 'failed'
      current: has(status.state) && status.state in ['ready', 'suspended']
    - &serving
      apiVersion: ray.io/v1
      kind: RayService
      failed: >-
        has(status.conditions) &&
        status.conditions.exists(c, has(c.reason) && c.reason in ['ValidationFailed', 'InitializingTimeout'])
      current: >-
        has(status.conditions) &&
        status.conditions.exists(c, c.status == 'True' && c.type in ['Ready', 'Available', 'Suspended'])
    - <<: *serving
      apiVersion: leaderworkerset.x-k8s.io/v1
      kind: LeaderWorkerSet
