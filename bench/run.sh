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

fetch() { # GROUP:ARTIFACT:VERSION FOLDER
  mvn --quiet --batch-mode --strict-checksums org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
    -Dartifact="$1" -DoutputDirectory="$2" >&2
}

# The Python packages that Flink comes from lack its plugin for S3.
s3=$flink-s3-fs-presto
if [[ ! -d $s3 ]]; then
  fetch "org.apache.flink:flink-s3-fs-presto:${flink##*-}" "$s3.partial"
  mv -T "$s3.partial" "$s3"
fi
mkdir "$work/plugins"
cp -rs "$s3" "$flink"/plugins/* "$work/plugins"

# Nor do they have its JDBC connector.
jdbc=$flink-jdbc
if [[ ! -d $jdbc ]]; then
  for artifact in org.apache.flink:flink-connector-jdbc-{core,postgres}:4.1.0-2.2 org.postgresql:postgresql:42.7.15 \
    io.openlineage:openlineage-{java,sql-java}:1.32.0; do
    fetch "$artifact" "$jdbc.partial"
  done
  mv -T "$jdbc.partial" "$jdbc"
fi
ln -s "$jdbc"/* "$work/lib"
e2e/postgres.sh install

# Flink's metrics reporter listens on every interface, so there is only loopback.
# shellcheck disable=SC2016 # the inner shell expands it
TMPDIR=$work unshare --map-root-user --net --uts sh -ec 'ip link set lo up; hostname localhost; exec "$@"' sh \
  "${CARGO_TARGET_DIR:-target}/release/riffle-bench" \
  --flink "$flink" --flink-lib "$work/lib" --flink-plugins "$work/plugins" \
  --sql "$PWD/e2e/flink/nexmark" --postgres "$PWD/e2e/postgres.sh" --certificates "$PWD/e2e/certificates.sh" "$@"
