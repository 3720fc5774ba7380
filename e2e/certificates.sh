#!/bin/bash
# Writes ca.crt, and for each name NAME.crt, NAME.key and both in NAME.pem, into the current folder.
#   certificates.sh IP_ADDRESS NAME...
set -euo pipefail

certificate() { # NAME OPTION...
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.crt" "${@:2}"
}

certificate ca
for name in "${@:2}"; do
  certificate "$name" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:$1"
  cat "$name.key" "$name.crt" >"$name.pem"
done
