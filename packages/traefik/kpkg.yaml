name: traefik
version: 3.7.1
release: 4
summary: Ingress controller
description: |
  Traefik serves the cluster's Ingresses over HTTP and HTTPS, behind a
  LoadBalancer. Its IngressClass is the default unless the cluster has another
  controller.
license: MIT
homepage: https://traefik.io
scope: cluster
provides:
  ingress: 1.0.0
permissions:
  write:
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    - IngressClass.networking.k8s.io
