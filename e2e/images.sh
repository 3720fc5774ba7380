#!/bin/bash
# Makes test images of the dev profile's binaries, and loads them into the cluster.
# They are built from scratch, so no registry is needed. Run it through a provider's `run`.
set -euo pipefail
BINARIES=${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/debug
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

image() { # NAME:TAG PROGRAM...: NAME is the entrypoint
  local folder=$WORK/${1/:/-} program library
  local root=$folder/root
  for program in "${@:2}"; do
    install -D -m 755 "$program" "$root/bin/${program##*/}"
    for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*'); do
      install -D -m 755 "$library" "$root$library"
    done
  done
  # An S3 client does not start without root certificates, even for plain HTTP.
  install -D -m 644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
  printf 'FROM scratch\nCOPY root /\nUSER 65532:65532\nENTRYPOINT ["/bin/%s"]\n' "${1%:*}" >"$folder/Dockerfile"
  "$RIFFLE_E2E_PROVIDER" build "$folder" "localhost/$1" >/dev/null
  echo "loaded localhost/$1"
}

image riffle-operator:dev "$BINARIES/riffle-operator"
image riffle-sql:dev "$BINARIES/riffle-sql"
# Tests use busybox to fill a container's memory.
image riffle-examples:dev "$BINARIES"/{riffle-examples,test-job,large-state} "$(command -v busybox)"
if [[ ${RIFFLE_E2E_RELEASE:-} ]]; then
  for name in riffle-operator riffle-examples; do image "$name:released" "$RIFFLE_E2E_RELEASE/bin/$name"; done
fi
