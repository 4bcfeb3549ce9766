#!/bin/sh
# Stands in for ssh: `kubexec.sh HOST WORD...` runs the words as a shell command in that worker.
pod=$1
shift
# A worker's Pod may have a revision in its name. The hostfile has that name.
case $pod in "${job-}"-worker-*)
  index=${pod##*-}
  while read -r listed _; do
    case $listed in *-worker-"$index") pod=$listed ;; esac
  done </etc/mpi/hostfile
  ;;
esac
exec /opt/kube/kubectl exec "$pod" ${container:+--container "$container"} -- /bin/sh -c "$*"
