# The kubeconfig, and each daemon's configuration.

write_config() {
  local token
  token=$(openssl rand -hex 16)
  mkdir -p "$RUN"/{bin,log,cni,hosts/_default,volumes}
  ln -s "$TOOLS"/conda/bin/{kubectl,crane} "$RUN/bin/"
  write_certificates
  echo "$token,admin,admin,system:masters" >"$RUN/tokens.csv"
  cat >"$KUBECONFIG" <<YAML
apiVersion: v1
kind: Config
current-context: kpkg-test
clusters: [{name: kpkg-test, cluster: {server: "https://127.0.0.1:$API_PORT", certificate-authority: $RUN/tls.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: kpkg-test, context: {cluster: kpkg-test, user: admin}}]
YAML
  chmod 600 "$KUBECONFIG" "$RUN/tokens.csv"
  cat >"$RUN/registry.yaml" <<YAML
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: $RUN/registry}, delete: {enabled: true}}
http: {addr: "127.0.0.1:$REGISTRY_PORT"}
YAML
  # Every image name, whatever its host, is served by the cluster's registry.
  printf '[host."http://127.0.0.1:%s"]\n  capabilities = ["pull", "resolve"]\n' "$REGISTRY_PORT" >"$RUN/hosts/_default/hosts.toml"
  for host in docker.io ghcr.io quay.io registry.k8s.io; do
    mkdir -p "$RUN/hosts/$host"
    { printf 'server = "http://127.0.0.1:%s"\n' "$REGISTRY_PORT"; cat "$RUN/hosts/_default/hosts.toml"; } >"$RUN/hosts/$host/hosts.toml"
  done
  # --rootless makes runc go on when cgroups are read-only.
  printf '#!/bin/sh\nexec %s --rootless=true "$@"\n' "$TOOLS/deb/usr/sbin/runc" >"$RUN/runc" && chmod +x "$RUN/runc"
  cat >"$RUN/containerd.toml" <<TOML
version = 2
root = "$RUN/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "$RUN/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/kpkg-test/pause:1"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni = {bin_dir = "$TOOLS/deb/usr/lib/cni", conf_dir = "$RUN/cni"}
  registry = {config_path = "$RUN/hosts"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {BinaryName = "$RUN/runc"}
TOML
  cat >"$RUN/cni/10-bridge.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "kpkg-test", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/22"}}]}
JSON
  echo "nameserver $DNS_IP" >"$RUN/resolv.conf"
  cat >"$RUN/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Pods can reach it, so it asks who they are and what they may do, as a real cluster's does.
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: $RUN/tls.crt}}
authorization: {mode: Webhook}
address: $NODE_IP
tlsCertFile: $RUN/kubelet-serving.pem
tlsPrivateKeyFile: $RUN/kubelet-serving.pem
cgroupsPerQOS: false
# Without pod cgroups, the kubelet panics if it takes a pod to need resizing.
$(older_than 27 || echo 'featureGates: {InPlacePodVerticalScaling: false}')
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
oomScoreAdj: 0
failSwapOn: false
maxPods: 250
kubeAPIQPS: 200
kubeAPIBurst: 400
registryPullQPS: 0
serializeImagePulls: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%", nodefs.available: "0%", imagefs.available: "0%"}
clusterDNS: [$DNS_IP]
clusterDomain: cluster.local
resolvConf: $RUN/resolv.conf
YAML
  # For tests of public names: ANY.SERVICE.NAMESPACE.svc.test leads to that Service, and no other name under test exists,
  # but for the zone public.test, whose server a test may run at 10.96.0.54.
  cat >"$RUN/Corefile" <<CORE
.:53 {
  bind $DNS_IP
  rewrite name regex ^.+[.]([^.]+[.][^.]+)[.]svc[.]test[.]\$ {1}.svc.cluster.local. answer auto
  template ANY ANY test {
    rcode NXDOMAIN
  }
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG kpkg-test
    ttl 1
  }
}
public.test:53 {
  bind $DNS_IP
  forward . 10.96.0.54 {
    force_tcp
    max_fails 0
  }
}
CORE
}
