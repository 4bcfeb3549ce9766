#!/usr/bin/env bash
# Names the folder of muster's Helm and kustomize builds, and the keys that GitHub's cache keeps it under.
# It sets nothing for a repo that has nothing to build.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

has_sources() {
  [[ $INPUT_ARGS == *--fetch* ]] ||
    [ -n "$(git ls-files -- ':/*Chart.yaml' ':/*ustomization*' ':/*.tgz' 2>/dev/null)" ] ||
    git grep --quiet --fixed-strings -e toolkit.fluxcd.io/ -e argoproj.io/ -- ':/*.yaml' ':/*.yml' 2>/dev/null
}

if [[ $INPUT_ARGS == *--no-cache* ]] || ! has_sources; then exit 0; fi

# Only the builds are kept. A fork can read this cache, and knows the addresses that give the keys of what was fetched.
folder=${MUSTER_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}/builds
[[ $folder == /* ]] || folder=$PWD/$folder
# Each use of the Action in a matrix or a monorepo has a cache of its own.
prefix=muster-builds-$RUNNER_OS-$(printf '%s' "$CACHE_SCOPE" | sha256 | cut -c 1-12)-
set_output folder "$folder"
set_output prefix "$prefix"

# GitHub never replaces what a key holds. An entry is named after its inputs, so the names tell whether any is new.
entries=$(cd "$folder" 2>/dev/null && find . -type f | LC_ALL=C sort) || true
[ -z "$entries" ] || set_output key "$prefix$(sha256 <<<"$entries")"
