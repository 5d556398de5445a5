# The programs that make up the cluster. They are unpacked into the cache, which all clusters share.

NEWEST=1.34.3
KUBERNETES=${KPKG_CLUSTER_KUBERNETES:-$NEWEST}
CONDA_PACKAGES=("kubernetes-server=$NEWEST" "kubernetes-client=$NEWEST" coredns crane)
DEBIAN_PACKAGES=(containerd runc containernetworking-plugins docker-registry etcd-server busybox)
# These few are installed on the machine itself, as command=package.
SYSTEM_PACKAGES=(socat=socat iptables=iptables conntrack=conntrack ip=iproute2 setcap=libcap2-bin openssl=openssl)

fingerprint() { cksum | cut -d' ' -f1; }
TOOLS=$CACHE/tools-$(echo "${CONDA_PACKAGES[*]} ${DEBIAN_PACKAGES[*]}" | fingerprint)

# Another version's daemons come first in the PATH. kubectl stays the same, as the scripts use its newer flags.
DAEMONS=$CACHE/kubernetes-$KUBERNETES

# older_than MINOR succeeds if the cluster's version is before 1.MINOR.
older_than() { (($(cut -d. -f2 <<<"$KUBERNETES") < $1)); }

use_tools() { export PATH=$DAEMONS/bin:$TOOLS/conda/bin:$TOOLS/deb/usr/bin:$TOOLS/deb/usr/sbin:$PATH KUBECONFIG=$RUN/kubeconfig; }

check_machine() {
  local missing=()
  [[ $(uname -s) == Linux ]] || missing+=("Linux (this is $(uname -s))")
  ((EUID == 0)) || missing+=("root (this is $(id -un))")
  if [[ ! -f $TOOLS/complete ]]; then
    command -v apt-get >/dev/null || missing+=("apt-get, as on Debian 12")
    command -v micromamba >/dev/null || missing+=("micromamba on the PATH")
  fi
  if ((${#missing[@]} == 0)) && ! unshare --net --mount --pid --fork true 2>/dev/null; then
    missing+=("the right to make namespaces (unshare fails; a container must be privileged)")
  fi
  ((${#missing[@]} == 0)) || die "the test cluster needs what is missing here:$(printf '\n  - %s' "${missing[@]}")
Or set KPKG_TEST_KUBECONFIG to the kubeconfig of a disposable cluster of your own, such as kind's."
}

# conda_prefix FOLDER ARG... installs packages from conda-forge into FOLDER.
conda_prefix() {
  command -v micromamba >/dev/null || die "micromamba is not on the PATH; it is needed to install ${*:2}"
  micromamba create -y -q -p "$1" -c conda-forge "${@:2}" >&2
}

install_tools() {
  local pair wanted=()
  [[ $KUBERNETES == "$NEWEST" || -x $DAEMONS/bin/kubelet ]] || conda_prefix "$DAEMONS" "kubernetes-server=$KUBERNETES"
  for pair in "${SYSTEM_PACKAGES[@]}"; do command -v "${pair%=*}" >/dev/null || wanted+=("${pair#*=}"); done
  if ((${#wanted[@]} == 0)) && [[ -f $TOOLS/complete ]]; then return; fi
  echo "cluster: installing tools into $CACHE" >&2
  apt-get update -qq
  if ((${#wanted[@]})); then DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${wanted[@]}" >/dev/null; fi
  if [[ -f $TOOLS/complete ]]; then return; fi

  rm -rf "$TOOLS" && mkdir -p "$TOOLS/deb"
  conda_prefix "$TOOLS/conda" "${CONDA_PACKAGES[@]}"
  local said deb
  said=$(cd "$TOOLS/deb" && apt-get download -qq "${DEBIAN_PACKAGES[@]}" 2>&1) || die "$said"
  for deb in "$TOOLS"/deb/*.deb; do
    dpkg -x "$deb" "$TOOLS/deb"
    rm "$deb"
  done
  touch "$TOOLS/complete"
}
