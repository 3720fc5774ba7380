#!/bin/bash
# The kind provider, for Linux machines with Docker and a registry. docs/testing.md lists the commands of a provider.
set -euo pipefail
SELF=$(realpath "$0")
NAME=riffle-e2e
STATE=${XDG_CACHE_HOME:-$HOME/.cache}/riffle/kind-state
# A kubeconfig of its own, so that no test can reach the user's clusters.
export KUBECONFIG=$STATE/admin.conf

install() {
  local tool
  for tool in docker kind kubectl helm busybox; do
    command -v $tool >/dev/null || { echo "the kind provider needs $tool on PATH" >&2; exit 1; }
  done
}

up() {
  mkdir -p "$STATE/volumes"
  sed "s|@VOLUMES@|$STATE/volumes|g; s|@PROVIDERS@|${SELF%/*}|" "${SELF%.sh}.yaml" |
    kind create cluster --name $NAME --config - --wait 5m
  kubectl wait --for=condition=Ready --timeout=5m nodes --all
  for worker in $NAME-worker $NAME-worker2; do
    node "$worker" sh -ec 'apt-get update -qq; apt-get install -y -qq tcpdump' </dev/null
  done
}

down() {
  [ -d "$STATE" ] || return 0
  # Pods wrote the volumes as another user, so a node removes them.
  node $NAME-worker find "$STATE/volumes" -mindepth 1 -delete 2>/dev/null || true
  kind delete cluster --name $NAME
  rm -rf "$STATE"
}

run() {
  local gateway
  gateway=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' $NAME-control-plane)
  RIFFLE_E2E_PROVIDER=$SELF RIFFLE_E2E_NODES="$NAME-worker $NAME-worker2" RIFFLE_E2E_VOLUMES=$STATE/volumes \
    RIFFLE_E2E_HOST_IP=$gateway "$@"
}

build() {
  docker build --quiet --tag "$2" "$1"
  kind load docker-image --name $NAME "$2"
}

node() { docker exec --interactive "$@"; }
stop_node() { cut_node "$1"; docker kill "$1"; } # cut first, so that peers hear no goodbye
start_node() { docker start "$1"; }

cut_node() {
  node "$1" nft -f - <<E
table inet severed {
  chain arriving { type filter hook prerouting priority -500; iifname "eth0" drop; }
  chain leaving { type filter hook postrouting priority 500; oifname "eth0" drop; }
}
E
}
heal_node() { node "$1" nft delete table inet severed; }

audit_log() { node $NAME-control-plane cat /var/log/audit/audit.log; }

signal_api_server() {
  local id
  id=$(node $NAME-control-plane crictl ps --quiet --name '^kube-apiserver$')
  node $NAME-control-plane ctr -n k8s.io task kill -s "SIG$1" "$id"
}

case ${1:-} in
  install | up | down | run | build | node | stop-node | start-node | cut-node | heal-node | signal-api-server | \
    audit-log) "${1//-/_}" "${@:2}" ;;
  *) echo "unknown command '${1:-}': see docs/testing.md" >&2; exit 2 ;;
esac
