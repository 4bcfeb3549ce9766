#!/bin/sh
# Prints HOST:SLOTS for the hosts that can take ranks now.
running=$(/opt/kube/kubectl get pods --field-selector=status.phase=Running \
  --selector="training.kubeflow.org/job-name=${job-}" --output='jsonpath={.items[*].metadata.name}') || exit
[ -z "${launcher-}" ] || echo "$launcher:${slots-}"
for worker in ${workers-}; do
  case " $running " in *" $worker "*) echo "$worker:${slots-}" ;; esac
done
