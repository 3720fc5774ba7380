#!/bin/bash
# Has Flink's `avro` format write the rows of fixtures/avro, and records its schemas and bytes beside them.
set -euo pipefail

cd "$(dirname "$0")"
flink=$(./install.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mvn --quiet --batch-mode --strict-checksums org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
  -Dartifact="org.apache.flink:flink-sql-avro:${flink##*-}" -DoutputDirectory="$work" >&2
javac -proc:none -Xlint:all,-path,-classfile -Werror -cp "$flink/lib/*:$work/*" -d "$work/classes" avro/AvroRows.java
java -Dfile.encoding=UTF-8 -Duser.timezone=UTC -cp "$flink/lib/*:$work/*:$work/classes" AvroRows fixtures/avro
