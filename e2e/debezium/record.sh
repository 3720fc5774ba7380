#!/bin/bash
# Runs tables.sql and changes.sql on PostgreSQL, and rewrites events.txt with what Debezium makes of them: a line for each
# message, with its table, its key and its value between tabs. A tombstone's value is empty.
set -euo pipefail

cd "$(dirname "$0")"
work=$(mktemp -d)
address=127.0.54.32
../postgres.sh install
../postgres.sh serve "$work" $address -c wal_level=logical >"$work/log" 2>&1 &
server=$!
trap 'kill -QUIT $server; wait $server || true; rm -rf "$work"' EXIT

mvn --quiet --batch-mode --strict-checksums org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies \
  -DincludeScope=runtime -DoutputDirectory="$work/jars" >&2
javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$work/jars/*" -d "$work/classes" Record.java
until ../postgres.sh sql $address </dev/null 2>/dev/null; do kill -0 $server && sleep 0.1; done
../postgres.sh sql $address <tables.sql
java -Dfile.encoding=UTF-8 -cp "$work/jars/*:$work/classes" Record $address
