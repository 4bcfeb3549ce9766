# Health checks for job objects. Add this patch to your Argo CD install, or apply it:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health-patch.yaml
# As for a batch Job, a job that runs is Progressing, a finished one Healthy, and a failed one Degraded.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.kubeflow.org_PyTorchJob: &conditions |
    local status = obj.status or {}
    local holds = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" then holds[condition.type] = condition end
    end
    if holds.Failed then
      return { status = "Degraded", message = "Failed: " .. (holds.Failed.message or holds.Failed.reason or "no reason given") }
    end
    if holds.Succeeded or holds.Complete or holds.Completed then return { status = "Healthy", message = "Finished" } end
    if holds.Suspended then return { status = "Suspended", message = "Suspended, or waiting in a queue" } end
    -- A TrainJob or a JobSet that runs has no condition, only counts.
    local is_running = holds.Running
    for _, jobs in ipairs(status.jobsStatus or status.replicatedJobsStatus or {}) do
      if (jobs.ready or 0) > 0 then is_running = true end
    end
    return { status = "Progressing", message = is_running and "Running" or "Starting" }
  resource.customizations.health.kubeflow.org_TFJob: *conditions
  resource.customizations.health.kubeflow.org_XGBoostJob: *conditions
  resource.customizations.health.kubeflow.org_PaddleJob: *conditions
  resource.customizations.health.kubeflow.org_JAXJob: *conditions
  resource.customizations.health.kubeflow.org_MPIJob: *conditions
  resource.customizations.health.trainer.kubeflow.org_TrainJob: *conditions
  resource.customizations.health.jobset.x-k8s.io_JobSet: *conditions
  resource.customizations.health.batch.volcano.sh_Job: |
    local state = (obj.status or {}).state or {}
    if state.phase == "Failed" or state.phase == "Terminated" then
      return { status = "Degraded", message = "Failed: " .. (state.message or state.phase) }
    end
    if state.phase == "Completed" then return { status = "Healthy", message = "Finished" } end
    if state.phase == "Aborted" then return { status = "Suspended", message = "Suspended" } end
    if state.phase == nil or state.phase == "Pending" then return { status = "Progressing", message = "Starting" } end
    return { status = "Progressing", message = state.phase }
  # A Flink job may be meant to run for ever, so one that runs is Healthy.
  resource.customizations.health.flinkoperator.k8s.io_FlinkCluster: |
    local status = obj.status or {}
    local job = (status.components or {}).job or {}
    local state = job.state or status.state
    if state == "Failed" or state == "DeployFailed" or state == "Lost" then
      return { status = "Degraded", message = "Failed: " .. state }
    end
    if state == "Succeeded" then return { status = "Healthy", message = "Finished" } end
    if state == "Running" then return { status = "Healthy", message = "Running" } end
    if state == "Cancelled" or state == "Stopped" or state == "PartiallyStopped" then
      return { status = "Suspended", message = "Stopped" }
    end
    return { status = "Progressing", message = "Starting" }
  resource.customizations.health.ray.io_RayJob: |
    local status = obj.status or {}
    local state = status.jobDeploymentStatus
    if status.jobStatus == "FAILED" or state == "Failed" or state == "ValidationFailed" then
      return { status = "Degraded", message = "Failed: " .. (status.message or "no reason given") }
    end
    if state == "Complete" then return { status = "Healthy", message = "Finished" } end
    if state == "Suspended" then return { status = "Suspended", message = "Suspended, or waiting in a queue" } end
    return { status = "Progressing", message = state == "Running" and "Running" or "Starting" }
  # These serve until they are removed, so they are Healthy while they run.
  resource.customizations.health.ray.io_RayCluster: |
    local state = (obj.status or {}).state
    if state == "failed" then return { status = "Degraded", message = "Failed" } end
    if state == "suspended" then return { status = "Suspended", message = "Suspended, or waiting in a queue" } end
    if state == "ready" then return { status = "Healthy", message = "Running" } end
    return { status = "Progressing", message = "Starting" }
  resource.customizations.health.ray.io_RayService: &serving |
    local holds = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.reason == "ValidationFailed" or condition.reason == "InitializingTimeout" then
        return { status = "Degraded", message = "Failed: " .. (condition.message or condition.reason) }
      end
      holds[condition.type] = condition.status == "True"
    end
    if holds.Suspended then return { status = "Suspended", message = "Suspended, or waiting in a queue" } end
    if holds.UpgradeInProgress or holds.UpdateInProgress then return { status = "Progressing", message = "Updating" } end
    if holds.Ready or holds.Available then return { status = "Healthy", message = "Running" } end
    return { status = "Progressing", message = "Starting" }
  resource.customizations.health.leaderworkerset.x-k8s.io_LeaderWorkerSet: *serving
