# What runs inside the cluster's namespaces.

start() { local name=$1 && shift && "$@" >"$RUN/log/$name.log" 2>&1 & }

# restartable PIPE CMD... runs CMD, and starts it anew for each line that is written to the named pipe, which it makes.
restartable() {
  mkfifo -m 600 "$1"
  while :; do
    "${@:2}" &
    read -r <"$1"
    kill $! || true
    wait $! || true
  done
}

volume_json() {
  mkdir -p "$RUN/volumes/$1"
  cat <<JSON
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "$1"}, "spec": {"storageClassName": "standard",
  "capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "$RUN/volumes/$1"},
  "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}}}}
JSON
}

# A pool of local volumes in a default class stands in for a provisioner.
# As with a real one, deleting a claim deletes its data.
provision_volumes() {
  {
    echo '{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "kubernetes.io/no-provisioner",
      "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}'
    for n in $(seq "$VOLUMES"); do volume_json "volume-$n"; done
  } | kubectl create -f -
  while sleep 1; do
    kubectl get pv --watch -o go-template='{{if eq .status.phase "Released"}}{{.metadata.name}}{{"\n"}}{{end}}' |
      while read -r name; do
        [[ $(kubectl get pv "$name" -o 'jsonpath={.status.phase}') == Released ]] || continue
        kubectl delete pv "$name" && rm -rf "${RUN:?}/volumes/$name" && volume_json "$name" | kubectl create -f -
      done || true
  done
}

# PID 1 of the namespaces: when it ends, the kernel ends every daemon and container.
node() {
  hostname kpkg-test
  mount --make-rshared /
  for dir in /run /var/lib /var/log; do mount -t tmpfs kpkg-test "$dir"; done
  [[ -d /usr/libexec ]] && mount -t tmpfs kpkg-test /usr/libexec
  for dir in /sys/fs/cgroup/*/ /proc/sys/kernel /proc/sys/vm /proc/sys/fs; do
    mount --bind "$dir" "$dir" && mount -o remount,bind,ro "$dir"
  done
  # The kubelet insists on these values; it reads them from files that only this namespace sees.
  for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    echo "${setting#*=}" >"/run/${setting##*/}" && mount --bind "/run/${setting##*/}" "/proc/sys/${setting%=*}"
  done
  ip link set lo up
  ip link add node0 type veth peer name node1
  ip addr add $NODE_IP/24 dev node0 && ip addr add $DNS_IP/24 dev node0
  ip link set node0 up && ip link set node1 up
  ip route add default dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward

  start registry docker-registry serve "$RUN/registry.yaml"
  start etcd etcd --data-dir "$RUN/etcd" --unsafe-no-fsync \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port "$API_PORT" --advertise-address $NODE_IP \
    --tls-cert-file "$RUN/tls.crt" --tls-private-key-file "$RUN/tls.key" --token-auth-file "$RUN/tokens.csv" \
    --authorization-mode RBAC --allow-privileged --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$RUN/tls.crt" \
    --service-account-signing-key-file "$RUN/tls.key" --kubelet-preferred-address-types InternalIP \
    --client-ca-file "$RUN/tls.crt" --kubelet-client-certificate "$RUN/kubelet-client.pem" --kubelet-client-key "$RUN/kubelet-client.pem" \
    --proxy-client-cert-file "$RUN/front-proxy.pem" --proxy-client-key-file "$RUN/front-proxy.pem" \
    --requestheader-client-ca-file "$RUN/front-proxy-ca.crt" --requestheader-allowed-names front-proxy \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra-
  start containerd containerd --config "$RUN/containerd.toml"
  start relay-api socat "UNIX-LISTEN:$RUN/api.sock,fork,backlog=512" "TCP:127.0.0.1:$API_PORT,nodelay"
  start relay-registry socat "UNIX-LISTEN:$RUN/registry.sock,fork,backlog=512" "TCP:127.0.0.1:$REGISTRY_PORT,nodelay"
  until_ok "the API server" kubectl get --raw /readyz
  start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$RUN/tls.crt" --service-account-private-key-file "$RUN/tls.key" \
    --kube-api-qps 200 --kube-api-burst 400 --pvclaimbinder-sync-period 2s
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  local runtime=()
  if older_than 27; then runtime=(--container-runtime remote --container-runtime-endpoint unix:///run/containerd/containerd.sock); fi
  start kubelet restartable "$RUN/restart-kubelet" \
    kubelet "${runtime[@]}" --kubeconfig "$KUBECONFIG" --config "$RUN/kubelet.yaml" --root-dir "$RUN/kubelet" \
    --hostname-override localhost --node-ip $NODE_IP
  start proxy kube-proxy --kubeconfig "$KUBECONFIG" --hostname-override localhost --cluster-cidr 10.244.0.0/22 \
    --oom-score-adj 0 --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start coredns coredns -conf "$RUN/Corefile"
  start volumes provision_volumes
  wait
}
