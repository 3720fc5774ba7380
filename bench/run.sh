#!/bin/bash
# Runs riffle-bench with these arguments, after building it. docs/performance.md has the method.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked -p riffle-bench
flink=$(e2e/flink/install.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The Python packages that Flink comes from lack its connectors, and its plugins for S3.
add_jars() { # FOLDER GROUP:ARTIFACT:VERSION...
  local artifact jar
  mkdir -p "$1" "$flink-jars"
  for artifact in "${@:2}"; do
    jar=${artifact#*:} && jar=$flink-jars/${jar/:/-}.jar
    if [[ ! -f $jar ]]; then
      mvn --quiet --batch-mode --strict-checksums org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
        -Dartifact="$artifact" -DoutputDirectory="$work" >&2
      mv "$work/${jar##*/}" "$jar"
    fi
    ln -s "$jar" "$1"
  done
}
version=${flink##*-}
add_jars "$work/lib" org.apache.flink:flink-connector-jdbc-{core,postgres}:4.1.0-2.2 org.postgresql:postgresql:42.7.15 \
  io.openlineage:openlineage-{java,sql-java}:1.32.0
add_jars "$work/plugins/s3" "org.apache.flink:flink-s3-fs-presto:$version"
add_jars "$work/connectors/lib" org.apache.flink:flink-sql-{connector-kafka:5.0.0-2.2,parquet:"$version"} \
  org.apache.hadoop:hadoop-client-{api,runtime}:3.4.3 commons-logging:commons-logging:1.3.5
# Presto's is the one for checkpoints, but a file sink cannot write through it.
add_jars "$work/connectors/plugins/s3" "org.apache.flink:flink-s3-fs-hadoop:$version"

# Among Flink's own libraries, the jobs' classes stay loaded and compiled from one run to the next.
javac -proc:none -nowarn -cp "$flink/lib/*:$work/connectors/lib/*" -d "$work/classes" bench/flink/*.java
for jars in "$work" "$work/connectors"; do
  jar --create --file "$jars/lib/jobs.jar" -C "$work/classes" .
  ln -s "$flink"/lib/* "$jars/lib"
  cp -rs "$flink"/plugins/* "$jars/plugins"
done
e2e/postgres.sh install
e2e/kafka/install.sh >/dev/null

# Flink's metrics reporter listens on every interface, so there is only loopback.
# shellcheck disable=SC2016 # the inner shell expands it
TMPDIR=$work unshare --map-root-user --net --uts sh -ec 'ip link set lo up; hostname localhost; exec "$@"' sh \
  "${CARGO_TARGET_DIR:-target}/release/riffle-bench" --flink "$flink" --flink-jars "$work" --sql "$PWD/e2e/flink/nexmark" \
  --postgres "$PWD/e2e/postgres.sh" --kafka "$PWD/e2e/kafka/run.sh" --certificates "$PWD/e2e/certificates.sh" "$@"
