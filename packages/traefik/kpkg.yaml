name: traefik
version: 3.7.1
release: 4
summary: Ingress controller
keywords: [ingress-nginx, nginx-ingress, nginx, haproxy, ingress-controller]
description: |
  Traefik serves the cluster's Ingresses over HTTP and HTTPS, behind a
  LoadBalancer. Its IngressClass is the default unless the cluster has another
  controller. Setting gateway adds a Gateway. A second instance, such as an
  internal one, serves only its own class.
license: MIT
homepage: https://traefik.io
scope: cluster
severalInstances: true
optional:
  gateway.networking.k8s.io: ">=1.5"
suggests:
  metrics: ^1
provides:
  ingress: 1.0.0
permissions:
  read:
    - CustomResourceDefinition.apiextensions.k8s.io
  write:
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    - Gateway.gateway.networking.k8s.io
    - GatewayClass.gateway.networking.k8s.io
    - IngressClass.networking.k8s.io
