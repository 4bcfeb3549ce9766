#!/usr/bin/env bash
# Annotates the findings and writes the reports. Only a muster that cannot run fails this step.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

scratch=$(scratch_folder)
select_jobs
case $INPUT_DENY_WARNINGS in
[Tt]rue | TRUE) selection=(--deny-warnings "${selection[@]}") ;;
esac

# report FORMAT: writes $scratch/FORMAT and sets `status`.
report() {
  status=0
  "$MUSTER" check --format "$1" "${selection[@]}" >"$scratch/$1" 2>"$scratch/log" || status=$?
  [ "$1" != github ] || cat "$scratch/github"
  if [ "$status" -gt 1 ]; then
    show "$scratch/log"
    exit "$status"
  fi
}

report github
set_output status "$status"
if grep -q '^::' "$scratch/github"; then
  report human
  echo '::group::The findings with their lines'
  show "$scratch/human"
  echo '::endgroup::'
fi

report json
set_output report-file "$scratch/json"
for count in jobs errors warnings; do
  set_output "$count" "$(sed -n "s/^    \"$count\": \([0-9]*\),\{0,1\}\$/\1/p" "$scratch/json")"
done

if [ -n "$INPUT_SARIF_FILE" ]; then
  report sarif
  file=$INPUT_SARIF_FILE
  [[ $file == /* ]] || file=$GITHUB_WORKSPACE/$file
  mkdir -p "$(dirname "$file")"
  cp "$scratch/sarif" "$file"
  set_output sarif-file "$file"
fi
