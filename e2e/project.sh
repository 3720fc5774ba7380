#!/bin/bash
# Uses Riffle from outside its checkout, as docs/writing-jobs.md tells a user to.
#   project.sh template     builds, tests and runs the template, with the runtime from a git URL
#   project.sh packages     packs the library crates, and installs the example jobs
#   project.sh release      builds each packed library by itself, and installs every binary
# All use the dev profile, the lock file's versions and the checkout's compiled crates, to compile little again.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
# Always the same place, since cargo files what it compiles under the URL and the path.
work=${XDG_CACHE_HOME:-$HOME/.cache}/riffle/project
# The programs go elsewhere, since tests may be running the checkout's.
export CARGO_BUILD_BUILD_DIR=${CARGO_TARGET_DIR:-$checkout/target} CARGO_TARGET_DIR=$work/target
libraries=(--package riffle-protocol --package riffle-runtime --package riffle-crds --package riffle-sql)

# Commits the checkout as it is now. The same files give the same commit, which cargo need not compile again.
publish() {
  local -x GIT_DIR=$work/riffle.git GIT_AUTHOR_DATE=2000-01-01T00:00:00Z GIT_COMMITTER_DATE=2000-01-01T00:00:00Z
  local -x GIT_CONFIG_GLOBAL=/dev/null
  git init --quiet --bare --initial-branch main
  git -C "$checkout" --work-tree . add --all
  git -C "$checkout" --work-tree . -c user.name=test -c user.email=test@example.com commit --quiet --message Riffle
}

template() {
  git clone --quiet "$work/riffle.git" "$work/riffle"
  cp -r "$work/riffle/template" "$work/page-views"
  cd "$work/page-views"
  cp "$checkout/Cargo.lock" .
  # With the same profile, the runtime is compiled once for this and for the examples.
  awk '/^\[/ { is_dev = /^\[profile\.dev/ } is_dev' "$checkout/Cargo.toml" >>Cargo.toml
  cargo add riffle-runtime --git "file://$work/riffle.git"
  cargo test
  cargo run -- --input data --output views -D parallelism.default=2
  LC_ALL=C sort views/part-* | diff - <(cat <<'END'
{"page":"/","minute":1800000000000,"count":2}
{"page":"/","minute":1800000060000,"count":1}
{"page":"/pricing","minute":1800000000000,"count":1}
{"page":"/pricing","minute":1800000060000,"count":2}
END
  )
}

install() {
  cargo install --debug --locked --root "$work" --git "file://$work/riffle.git" "riffle-$1"
}

packages() {
  cd "$checkout"
  cargo package --locked --allow-dirty "${libraries[@]}" "$@"
  install examples
  "$work/bin/riffle-examples" sequence --count 100 --output "$work/numbers"
  sort --numeric-sort "$work"/numbers/part-* | diff - <(seq 0 99)
}

release() {
  packages
  install operator
  "$work/bin/riffle-operator" --help >/dev/null
  install sql
  "$work/bin/riffle-sql" -e 'SELECT 6 * 7' | grep -q 42
}

rm -rf "$work"
mkdir -p "$work"
publish
case ${1:-} in
  template | release) "$1" ;;
  packages) packages --no-verify ;;
  *) sed -n '2,5p' "$0" >&2; exit 2 ;;
esac
