#!/usr/bin/env bash
# Puts muster on PATH: a given binary or a checked release. With neither, it asks the next steps for a build.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

source_folder=$(dirname "$0")/..
# The folder is the same in every run, since the cache knows a file by its path.
folder=$RUNNER_TEMP/muster/bin
binary=$folder/muster

use_given() {
  local found
  found=$(command -v -- "$INPUT_BINARY") || fail "the input 'binary' names no program: $INPUT_BINARY"
  [[ $found == /* ]] || found=$PWD/$found
  # An earlier use of the Action in this job may have supplied it.
  [ "$found" -ef "$binary" ] || ln -sf "$found" "$binary"
}

# use_release VERSION: returns 1 if there is no such release.
use_release() {
  local scratch
  [ -n "$ACTION_REPOSITORY" ] || return 1
  scratch=$(scratch_folder)
  download "$GITHUB_SERVER_URL/$ACTION_REPOSITORY" "$1" "$scratch" "$INPUT_SHA256" && mv "$scratch/muster" "$binary"
}

ask_for_build() {
  local digest
  digest=$(cd "$source_folder" && find Cargo.toml Cargo.lock build.rs src fixtures/rules -type f -print0 |
    LC_ALL=C sort -z | xargs -0 git hash-object --no-filters -- | sha256)
  # A build is linked to the C library of the runner's image.
  set_output build-key "muster-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-own}-$digest"
}

mkdir -p "$folder"
if [ -n "$INPUT_BINARY" ]; then
  use_given
else
  # It may be a link to a given binary, which must not be written through.
  rm -f "$binary"
  version=${INPUT_VERSION#v}
  [ -n "$version" ] || version=$(own_version)
  if [ "$version" = source ]; then
    ask_for_build
  elif ! [[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
    fail "the input 'version' must be a release such as 0.2.0, or 'source'"
  elif ! use_release "$version"; then
    [ -z "$INPUT_VERSION$INPUT_SHA256" ] || fail "cannot download muster $version for this runner"
    echo "No release $version could be downloaded for this runner, so muster is built from source"
    ask_for_build
  fi
fi
echo "$folder" >>"$GITHUB_PATH"
set_output binary "$binary"
