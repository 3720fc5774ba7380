#!/bin/bash
# Runs the tests on a cluster. Run it through `with-cluster.sh`.
#   cluster-tests.sh THREADS [FILTER]
set -uo pipefail
run() { "$(dirname "$0")/run-tests.sh" cluster --ignored --test-threads "$@"; }

[ -z "${2:-}" ] || { run "$1" "$2"; exit; }
# Those that need the cluster to themselves mostly wait, so they come first, while `make test` has other tests to run.
run 1 whole_cluster::
failed=$?
# The others take turns with the tests of units and of processes, since each suite keeps two cores busy.
exec {lock}>"${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/debug/cores.lock"
flock "$lock"
run "$1" --skip whole_cluster:: --skip from_release:: {lock}>&- && exit "$failed"
