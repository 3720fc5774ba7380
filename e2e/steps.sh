#!/bin/bash
# Makes targets, and prints the time that each took.
#   steps.sh 'TARGET...' 'TARGET...' 'TARGET...'
# The three lists run side by side, each in its order. The last gets only the CPU time that the others leave.
set -uo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

steps() {
  local target outcome failed=0 TIMEFORMAT='%0R s, with %0U + %0S s of CPU time'
  for target in $1; do
    outcome=passed
    { time make --no-print-directory "$target" SET_UP= >"$work/$target.log" 2>&1; } 2>"$work/$target.time" || outcome=FAILED failed=1
    printf '%-16s %s after %s\n' "$target" "$outcome" "$(<"$work/$target.time")" | tee -a "$work/times" >>"$work/$target.log"
    flock "$work" cat "$work/$target.log"
  done
  return "$failed"
}

steps "$2" &
second=$!
(own=$BASHPID && renice --priority 19 --pid "$own" >/dev/null && steps "$3") &
third=$!
steps "$1"
failed=$?
wait "$second" || failed=1
wait "$third" || failed=1
echo
cat "$work/times"
exit "$failed"
