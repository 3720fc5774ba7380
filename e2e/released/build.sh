#!/bin/bash
# Builds a release's operator and examples, unless that has been done, and prints a folder with its checkout and `bin`.
#   build.sh COMMIT
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/riffle
release=$cache/release-${1:?name the released commit}
export CARGO_TARGET_DIR=${RELEASE_TARGET_DIR:-$cache/release-target}

if [[ ! -d $release/bin ]]; then
  mkdir -p "$release/bin.partial"
  git -C "$(dirname "$0")/../.." archive "$1" | tar -x -m -C "$release"
  (cd "$release" && cargo build --workspace --all-features --locked --bin riffle-operator --bin riffle-examples)
  cp "$CARGO_TARGET_DIR"/debug/riffle-{operator,examples} "$release/bin.partial"
  mv -T "$release/bin.partial" "$release/bin"
fi
echo "$release"
