#!/usr/bin/env bash
# Fails if the rendered folder in Git is not what `muster render` would write.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

log=$(scratch_folder)/log
select_jobs

status=0
"$MUSTER" render --check ${INPUT_OUT:+"--out=$INPUT_OUT"} "${selection[@]}" >"$log" 2>&1 || status=$?
show "$log"
case $status in
0) set_output drift false ;;
1)
  set_output drift true
  fail "the rendered folder does not match the jobs; run 'muster render${INPUT_OUT:+ --out $INPUT_OUT}' and commit the result"
  ;;
*) fail 'cannot compare the rendered folder; the log says why' ;;
esac
