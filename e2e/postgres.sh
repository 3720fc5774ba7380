#!/bin/bash
# Runs PostgreSQL for the tests and the benchmark. It takes only TLS, from `riffle` with the password `secret`, or from
# `holder` with a certificate. FOLDER gets those, and ca.crt.
#   postgres.sh install
#   postgres.sh serve FOLDER IP_ADDRESS [OPTION...]     until it is signalled; it goes on with the data that FOLDER has
#   postgres.sh sql IP_ADDRESS                          runs the statements of standard input, and prints their rows
set -euo pipefail
here=$(realpath "$(dirname "$0")")
home=${XDG_CACHE_HOME:-$HOME/.cache}/riffle/postgresql
# The server refuses to be root, and as another user it could not reach root's cache folder.
as_user=()
((EUID != 0)) || as_user=(unshare --map-user=1 --map-group=1)

case ${1:-} in
  install) "$here/install.sh" conda "$home" postgres 'postgresql=18' ;;
  serve)
    cd "$2"
    if [[ ! -d data ]]; then
      "$here/certificates.sh" "$3" server holder
      echo secret >password
      "${as_user[@]}" "$home/bin/initdb" --no-sync --encoding=UTF8 --locale=C --username=riffle --pwfile=password data
      printf 'hostssl all holder all cert\nhostssl all all all scram-sha-256\n' >data/pg_hba.conf
    fi
    exec "${as_user[@]}" "$home/bin/postgres" -D data -h "$3" -k '' -c ssl=on -c "ssl_ca_file=$PWD/ca.crt" \
      -c "ssl_cert_file=$PWD/server.crt" -c "ssl_key_file=$PWD/server.key" "${@:4}"
    ;;
  sql)
    PGPASSWORD=secret PGTZ=UTC PGDATESTYLE=ISO exec "$home/bin/psql" --host="$2" --username=riffle --dbname=postgres \
      --no-psqlrc --quiet --no-align --tuples-only --field-separator=, --set=ON_ERROR_STOP=1
    ;;
  *) sed -n '4,6p' "$0" >&2; exit 2 ;;
esac
