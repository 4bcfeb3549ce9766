#!/usr/bin/env bash
# Makes the oldest Rust that muster supports the default. Arguments go to rustup.
set -euo pipefail

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
rustup toolchain install "$version" --profile minimal --no-self-update "$@"
rustup default "$version"
