#!/usr/bin/env bash
# package.sh BINARY TARGET TAG FOLDER: writes the archive that action/install.sh downloads.
set -euo pipefail

binary=$1 target=$2 tag=$3 folder=$4

# The Action looks for its release under the version in Cargo.toml.
built=$("$binary" --version)
if [ "$built" != "muster ${tag#v}" ]; then
  echo "the tag is $tag, but the binary is $built" >&2
  exit 1
fi

staged=$(mktemp -d)
trap 'rm -r "$staged"' EXIT
cp "$binary" "$staged/muster"
cp "$(dirname "$0")/../../LICENSE" "$staged"
mkdir -p "$folder"
tar -czf "$folder/muster-$target.tar.gz" -C "$staged" muster LICENSE
