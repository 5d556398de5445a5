# The cluster's certificates. A .pem file holds a key with its certificate.

# new_certificate NAME SUBJECT [FLAG...] writes NAME.key, NAME.crt and NAME.pem. FLAGs go to `openssl req`.
new_certificate() (
  local said
  said=$(openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj "$2" -keyout "$RUN/$1.key" -out "$RUN/$1.crt" "${@:3}" 2>&1) ||
    die "could not make the certificate $1: $said"
  umask 077
  cat "$RUN/$1".{key,crt} >"$RUN/$1.pem"
)

# signed_certificate CA NAME SUBJECT [FLAG...]
signed_certificate() {
  new_certificate "${@:2}" -CA "$RUN/$1.crt" -CAkey "$RUN/$1.key" -addext basicConstraints=critical,CA:FALSE
}

write_certificates() {
  # The API server's own certificate is also the cluster's CA.
  new_certificate tls /CN=kpkg-test -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc"
  signed_certificate tls kubelet-client /O=system:masters/CN=kube-apiserver
  signed_certificate tls kubelet-signed /CN=kubelet -addext "subjectAltName=IP:$NODE_IP"
  # As a kubelet makes for itself under kubeadm and kind: it names the host, and no address.
  new_certificate kubelet-self-signed /CN=localhost -addext subjectAltName=DNS:localhost
  cp -p "$RUN"/kubelet-{signed,serving}.pem
  # An aggregated API believes whoever this CA has signed about who a user is, so it signs nothing else.
  new_certificate front-proxy-ca /CN=front-proxy-ca
  signed_certificate front-proxy-ca front-proxy /CN=front-proxy
}

kubelet_shows() {
  # s_client fails after the handshake if the kubelet hangs up first.
  { "$HERE/cluster" exec openssl s_client -connect "$NODE_IP:10250" </dev/null || true; } | openssl x509 | cmp - "$RUN/kubelet-$1.crt"
}

# switch_kubelet_certificate KIND returns once the kubelet shows that certificate. The API server accepts either.
switch_kubelet_certificate() {
  [[ $1 == signed || $1 == self-signed ]] || die "usage: cluster kubelet-cert signed|self-signed"
  if cmp -s "$RUN"/kubelet-{"$1",serving}.pem; then return; fi
  cp -p "$RUN"/kubelet-{"$1",serving}.pem
  # A running kubelet shows a reloaded certificate only to clients that ask for it by name, not by address.
  echo >"$RUN/restart-kubelet"
  until_ok "the kubelet's $1 certificate" kubelet_shows "$1"
}
