name: external-dns
version: 0.21.0
summary: DNS records for Ingresses, Services and routes
keywords: [dns, route53, cloudflare]
description: |
  ExternalDNS publishes the hosts of the cluster's Ingresses, Services and
  HTTPRoutes at a DNS provider. By default it deletes no record. Install one
  instance for each provider.
license: Apache-2.0
homepage: https://github.com/kubernetes-sigs/external-dns
scope: cluster
severalInstances: true
permissions:
  read:
    - Namespace
  write:
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    # The chart makes these only if its values ask for them.
    - CustomResourceDefinition.apiextensions.k8s.io
    - Role.rbac.authorization.k8s.io
    - RoleBinding.rbac.authorization.k8s.io
    - ServiceMonitor.monitoring.coreos.com
