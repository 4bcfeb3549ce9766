#!/bin/sh
# Waits for the JobManager at FLINK_JM_ADDR, then passes the arguments to `flink run`.
# The outcome goes to the Pod's termination message, as YAML with `jobID` and `message`.
set -u

termination_log=${SUBMIT_TERMINATION_LOG:-/dev/termination-log}
attempts=${SUBMIT_ATTEMPTS:-120}
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
output=$scratch/output
job_id=

finish() {
  echo "$2"
  {
    [ -z "$job_id" ] || echo "jobID: $job_id"
    printf 'message: |\n  %s\n' "$2"
    # The kubelet keeps 4096 bytes.
    tail -n 30 "$output" | sed 's/^/  /' | head -c 3500
  } >"$termination_log"
  exit "$1"
}

# A JobManager that is still starting can answer once and then refuse, so two answers in a row are needed.
answers=0
while :; do
  if curl --fail --silent --show-error --max-time 5 "http://$FLINK_JM_ADDR/jobs" >"$output" 2>&1; then
    answers=$((answers + 1))
    [ "$answers" -lt 2 ] || break
  else
    answers=0
    attempts=$((attempts - 1))
    echo "Waiting for the JobManager: $(cat "$output")"
    [ "$attempts" -gt 0 ] || finish 1 "The JobManager at $FLINK_JM_ADDR never answered, so nothing was submitted."
  fi
  sleep 5
done

{
  "${FLINK_HOME:-/opt/flink}/bin/flink" run "$@" 2>&1
  echo $? >"$scratch/status"
} | tee "$output"
status=$(cat "$scratch/status")
job_id=$(sed -n 's/.*submitted with JobID \([0-9a-f]\{32\}\).*/\1/p' "$output" | head -n 1)

[ "$status" = 0 ] || finish "${status:-1}" "flink run failed with exit code $status."
[ -n "$job_id" ] || finish 1 "The program ended without submitting a job. It must call execute()."
finish 0 "Submitted job $job_id."
