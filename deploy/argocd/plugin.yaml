# The image holds this at /home/argocd/cmp-server/config/plugin.yaml. It is not applied to the cluster.
#
# There is no `discover`, so the plugin runs only for an Application that names it. A rule would also take over
# matching apps that name no tool, and replace their running jobs. There is no `version`, since Applications would
# have to repeat it.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: muster
spec:
  generate:
    command: [muster, argocd]
  parameters:
    dynamic:
      command: [muster, argocd, --announce]
