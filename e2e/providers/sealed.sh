#!/bin/bash
# The sealed provider: a real Kubernetes in network namespaces with no route out. It needs no Docker and no
# registry, but root, Debian, micromamba and cgroup v1. docs/testing.md lists the commands of a provider.
# Control plane and DNS: 10.200.0.1. Node N is nodeN at 10.200.0.(10+N), and its pods are in 10.244.N.0/24.
set -euo pipefail
SELF=$(realpath "$0")
E2E=${SELF%/*/*}
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/riffle
TOOLS=${K8S_TOOLS:-$CACHE/k8s-tools}
S=${K8S_STATE:-$CACHE/k8s-state} # not under /run, /var/lib or /var/log: nodes hide those
NODES=(node1 node2)
# Each job takes one, and none is used again.
DEFAULT_VOLUMES=160
CP=10.200.0.1 SERVICES=10.96.0.0/16
export PATH=$TOOLS/bin:$PATH KUBECONFIG=$S/admin.conf KUBECACHEDIR=$S/cache
# All of Kubernetes is written in Go, and CPU time is scarcer here than memory.
export GOGC=400

check_host() {
  [[ $EUID = 0 && -d /sys/fs/cgroup/freezer ]] ||
    { echo "the sealed cluster needs root and cgroup v1; with Docker, use PROVIDER=kind" >&2; exit 1; }
}

install() {
  check_host
  "$E2E/install.sh" debian containerd runc containernetworking-plugins buildah busybox-static catatonit \
    iproute2 iptables nftables conntrack openssl procps ca-certificates tcpdump
  "$E2E/install.sh" conda "$TOOLS" coredns \
    kubernetes-{server,node,client}=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16 coredns=1.8.4
}

run() {
  RIFFLE_E2E_PROVIDER=$SELF RIFFLE_E2E_NODES=${NODES[*]} RIFFLE_E2E_VOLUMES=$S/volumes RIFFLE_E2E_HOST_IP=$CP \
    nsenter --net=/run/netns/k8s-cp "$@"
}
node() { local pid; pid=$(init_pid "$1") && nsenter -t "$pid" -a "${@:2}"; } # HOST CMD...
cut_node() { ip -n k8s-cp link set "$1" down; }
heal_node() { ip -n k8s-cp link set "$1" up; }
audit_log() { cat "$S/cp/audit.log"; }
signal_api_server() { node cp kill -s "$1" "$(<"$S/cp/kube-apiserver.pid")"; }

daemon() {
  "$@" >>"$LOGS/$1.log" 2>&1 &
  echo $! >"$LOGS/$1.pid"
}
retry() { # SECONDS CMD...
  local end=$((SECONDS + $1))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out: ${*:2} (logs are in $S)" >&2; return 1; }
    sleep 0.2
  done
}

# A "host" is a set of namespaces and a cgroup. Killing its PID 1 ends all its processes and mounts.
# Its cgroup is made below the caller's, so the caller's limits still hold.
boot() { # HOST FUNCTION ARGS...
  local dir=$S/$1 ctl path cg
  mkdir -p "$dir"
  while IFS=: read -r _ ctl path; do
    ctl=${ctl#name=}; echo "/sys/fs/cgroup/${ctl:-unified}${path%/}/k8s-$1"
  done </proc/self/cgroup >"$dir/cgroups"
  (
    while read -r cg; do
      mkdir -p "$cg"
      if [ -e "$cg/cpuset.cpus" ]; then
        cat "$cg/../cpuset.cpus" >"$cg/cpuset.cpus"; cat "$cg/../cpuset.mems" >"$cg/cpuset.mems"
      fi
      # A whole host would otherwise weigh as much as one compiler beside it, and miss its heartbeats.
      [ ! -e "$cg/cpu.shares" ] || echo 8192 >"$cg/cpu.shares"
      echo $BASHPID >"$cg/cgroup.procs"
    done <"$dir/cgroups"
    exec env -i PATH="$PATH" HOME="$dir" K8S_STATE="$S" K8S_TOOLS="$TOOLS" LOGS="$dir" \
      nsenter --net="/run/netns/k8s-$1" \
      unshare --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "$SELF" "${@:2}"
  ) </dev/null >>"$dir/init.log" 2>&1 &
  retry 30 init_pid "$1"
}

init_pid() { # HOST
  local pid
  while read -r pid; do
    if grep -qsP '^NSpid:\t\d+\t1$' "/proc/$pid/status"; then echo "$pid"; return; fi
  done < <(cat "$(grep /freezer/ "$S/$1/cgroups")/cgroup.procs")
  echo "$1 is not running" >&2; return 1
}

halt() { # HOST
  local cg pids=() pid
  [ -e "$S/$1/cgroups" ] || return 0
  while read -r cg; do # a frozen process cannot die, so thaw first
    [ -e "$cg/freezer.state" ] || continue
    find "$cg" -name freezer.state -exec sh -c 'echo THAWED >"$1"' _ {} \; || true
    mapfile -t pids <"$cg/cgroup.procs"
  done <"$S/$1/cgroups"
  kill -KILL "${pids[@]}" 2>/dev/null || true
  for pid in "${pids[@]}"; do retry 30 test ! -e "/proc/$pid"; done
  while read -r cg; do
    [ ! -d "$cg" ] || retry 30 find "$cg" -depth -type d -delete
  done <"$S/$1/cgroups"
}

identity() { # NAME SUBJECT [ALT_NAMES]: a certificate and a kubeconfig
  openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -CA "$S/ca.crt" -CAkey "$S/ca.key" -subj "$2" -addext "subjectAltName=${3:-DNS:$1}" \
    -keyout "$S/$1.key" -out "$S/$1.crt" 2>/dev/null
  cat >"$S/$1.conf" <<E
apiVersion: v1
kind: Config
current-context: e2e
contexts: [{name: e2e, context: {cluster: e2e, user: $1}}]
clusters: [{name: e2e, cluster: {server: "https://$CP:6443", certificate-authority: $S/ca.crt}}]
users: [{name: $1, user: {client-certificate: $S/$1.crt, client-key: $S/$1.key}}]
E
}

_control_plane() {
  daemon etcd --data-dir="$S/cp/etcd" --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:2379 \
    --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380
  daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$CP \
    --service-cluster-ip-range=$SERVICES --authorization-mode=Node,RBAC --allow-privileged \
    --enable-priority-and-fairness=false \
    --enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement \
    --audit-policy-file="$E2E/providers/audit.yaml" --audit-log-path="$S/cp/audit.log" \
    --client-ca-file="$S/ca.crt" --tls-cert-file="$S/api.crt" --tls-private-key-file="$S/api.key" \
    --kubelet-client-certificate="$S/admin.crt" --kubelet-client-key="$S/admin.key" \
    --kubelet-certificate-authority="$S/ca.crt" --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$S/sa.key" --service-account-signing-key-file="$S/sa.key"
  retry 120 kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$S/sa.key" --root-ca-file="$S/ca.crt" \
    --kube-api-qps=100 --kube-api-burst=200 \
    --flex-volume-plugin-dir="$S/cp/flex" --node-monitor-period=2s --node-monitor-grace-period=20s
  daemon kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  cat >"$S/cp/Corefile" <<E
cluster.local:53 {
  bind $CP
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG e2e
  }
}
.:53 {
  bind $CP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
E
  daemon coredns -conf "$S/cp/Corefile"
  exec catatonit -P
}

_node() {
  local n=$1 dir=$S/node$1 ctl kv
  hostname "node$n"
  # Private /run, /var/lib and /var/log, so every program keeps its default paths.
  mkdir -p "$dir"/{lib,log,cni}
  mount -t tmpfs tmpfs /run; mount --bind "$dir/lib" /var/lib; mount --bind "$dir/log" /var/log
  # Fresh /sys and cgroup mounts, which show this node's devices and cgroup as the root.
  umount -R /sys; mount -t sysfs sysfs /sys; mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ ctl _; do
    [ -z "$ctl" ] || mount -m -t cgroup -o "$ctl" cgroup "/sys/fs/cgroup/${ctl#name=}"
  done </proc/self/cgroup
  # The kubelet would change these for the whole machine: show it the values it wants instead.
  for kv in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    echo "${kv#*=}" >"/run/${kv//\//.}"; mount --bind "/run/${kv//\//.}" "/proc/sys/${kv%=*}"
  done
  mount --make-rshared /
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

  cat >"$dir/cni/10-pods.conflist" <<E
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
  "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.$n.0/24", "dataDir": "/run/cni-ipam"}}]}
E
  cat >"$dir/containerd.toml" <<E
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true  # lowering it needs CAP_SYS_RESOURCE
  cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni" }
E
  cat >"$dir/kubelet.yaml" <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $S/ca.crt}}
tlsCertFile: $S/node$n.crt
tlsPrivateKeyFile: $S/node$n.key
clusterDNS: [$CP]
clusterDomain: cluster.local
resolvConf: ""
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/flex
nodeLeaseDurationSeconds: 20
# The disk is shared with the machine, and a collected image cannot be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
E
  daemon containerd --config "$dir/containerd.toml"
  retry 60 ctr version
  ctr -n k8s.io images import "$S/pause.tar"
  retry 120 kubectl get --raw /readyz
  daemon kubelet --config="$dir/kubelet.yaml" --kubeconfig="$S/node$n.conf" --node-ip="10.200.0.$((10 + n))"
  retry 60 kubectl get node "node$n"
  daemon kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr=10.244.0.0/16 \
    --conntrack-max-per-core=0 --oom-score-adj=0
  exec catatonit -P
}

start_node() {
  local n=${1#node} ns=k8s-$1
  ip netns add "$ns"
  ip -n k8s-cp link add "node$n" master lan up type veth peer name eth0 netns "$ns"
  ip -n k8s-cp route replace "10.244.$n.0/24" via "10.200.0.$((10 + n))"
  ip -n "$ns" -batch - <<E
link set lo up
link set eth0 address 02:00:00:00:00:0$n up
address add 10.200.0.$((10 + n))/24 dev eth0
route add 10.244.0.0/16 via $CP
route add $SERVICES via $CP
E
  boot "node$n" _node "$n"
}

stop_node() {
  ip -n k8s-cp link delete "$1" 2>/dev/null || true # first, so that peers hear no goodbye
  halt "$1"
  ip netns delete "k8s-$1" 2>/dev/null || true
}

image() { # DIR TAG TAR. Private network and mounts: no pulls, nothing left mounted.
  rm -f "$3"
  # shellcheck disable=SC2016 # the inner shell expands these
  unshare --net --mount sh -ec '
    mount -t tmpfs tmpfs /var/lib
    b="buildah --root $0/buildah --runroot $0/buildah-run --storage-driver overlay"
    $b bud -q --pull-never --isolation chroot --cni-config-dir "$0/buildah-cni" -t "$2" "$1"
    $b push -q "$2" "docker-archive:$3:$2"' "$S" "$@"
}

build() {
  local name
  image "$1" "$2" "$S/image.tar"
  for name in "${NODES[@]}"; do node "$name" ctr -n k8s.io images import "$S/image.tar"; done
}

# There is no provisioner, so the default StorageClass draws on volumes that are made beforehand.
default_storage() {
  local n
  cat <<E
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
E
  for n in $(seq $DEFAULT_VOLUMES); do
    mkdir -m 777 "$S/volumes/standard-$n"
    cat <<E
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: standard-$n}
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath: {path: $S/volumes/standard-$n}
E
  done
}

up() {
  local name
  check_host
  [[ ! -e $S && ! -e /run/netns/k8s-cp ]] || { echo "already up: run down first" >&2; exit 1; }
  mkdir -p "$S"/{pause,cp,volumes}
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=e2e-ca \
    -keyout "$S/ca.key" -out "$S/ca.crt" 2>/dev/null
  openssl genrsa -out "$S/sa.key" 2048
  identity admin /O=system:masters/CN=admin
  identity api /CN=api "IP:$CP,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"

  ip netns add k8s-cp
  ip -n k8s-cp -batch - <<E
link set lo up
link add lan address 02:00:00:00:01:00 up type bridge
address add $CP/24 dev lan
E
  run sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,lan}.send_redirects=0
  boot cp _control_plane

  cp "$(command -v catatonit)" "$S/pause/pause"
  printf 'FROM scratch\nCOPY pause /\nENTRYPOINT ["/pause", "-P"]\n' >"$S/pause/Dockerfile"
  image "$S/pause" localhost/pause:1 "$S/pause.tar" >/dev/null
  for name in "${NODES[@]}"; do
    identity "$name" "/O=system:nodes/CN=system:node:$name" "IP:10.200.0.$((10 + ${name#node}))"
    start_node "$name"
  done
  retry 120 run kubectl get serviceaccount default
  default_storage | run kubectl create -f - >/dev/null
  for name in "${NODES[@]}"; do
    retry 120 run kubectl wait --for=condition=Ready "node/$name"
    retry 60 node "$name" iptables -t nat -C OUTPUT -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
  done
  run kubectl get nodes
}

down() {
  local name
  [ -d "$S/cp" ] || return 0
  for name in "${NODES[@]}"; do stop_node "$name"; done
  halt cp
  ip netns delete k8s-cp 2>/dev/null || true
  rm -rf --one-file-system "$S"
}

case ${1:-} in
  install | up | down | run | build | node | stop-node | start-node | cut-node | heal-node | signal-api-server | \
    audit-log | _control_plane | _node) "${1//-/_}" "${@:2}" ;;
  *) echo "unknown command '${1:-}': see docs/testing.md" >&2; exit 2 ;;
esac
