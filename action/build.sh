#!/usr/bin/env bash
# Builds the Action's own source into $MUSTER.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

# From here, the toolchain file and the Cargo settings of the user's repo do not apply.
cd "$(dirname "$0")/.."

needed=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
present=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || present=0
if [ "$(printf '%s\n' "$needed" "$present" | sort -V | head -n 1)" != "$needed" ]; then
  command -v rustup >/dev/null || fail "building muster needs Rust $needed and a C compiler; install them, or set 'binary'"
  rustup toolchain install "$needed" --profile minimal --no-self-update
  export RUSTUP_TOOLCHAIN=$needed
fi

build=$(scratch_folder)
cargo build --release --locked --target-dir "$build"
cp "$build/release/muster" "$MUSTER"
