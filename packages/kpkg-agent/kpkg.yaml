name: kpkg-agent
version: 1.0.0
release: 5
summary: Repairs drift, and pulls from Git, from inside the cluster
description: |
  Runs `kpkg repair --watch`, which restores edited and deleted objects from
  their records, and, with sync.source, `kpkg sync --watch`. It needs an image
  of kpkg, which `make image` builds.
license: Apache-2.0
scope: cluster
suggests:
  metrics: ^1
permissions:
  write:
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    - RoleBinding.rbac.authorization.k8s.io
    - Role.rbac.authorization.k8s.io
