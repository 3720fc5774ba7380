#!/bin/bash
# Runs riffle-bench with these arguments, after building it. docs/performance.md has the method.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked -p riffle-bench
flink=$(e2e/flink/install.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Among Flink's own libraries, the jobs' classes stay loaded and compiled from one run to the next.
mkdir "$work/lib"
ln -s "$flink"/lib/* "$work/lib"
javac -proc:none -nowarn -cp "$flink/lib/*" -d "$work/classes" bench/flink/*.java
jar --create --file "$work/lib/jobs.jar" -C "$work/classes" .

# Flink's metrics reporter listens on every interface, so there is only loopback.
# shellcheck disable=SC2016 # the inner shell expands it
TMPDIR=$work unshare --map-root-user --net --uts sh -ec 'ip link set lo up; hostname localhost; exec "$@"' sh \
  "${CARGO_TARGET_DIR:-target}/release/riffle-bench" \
  --flink "$flink" --flink-lib "$work/lib" --sql "$PWD/e2e/flink/nexmark" "$@"
