name: cert-manager
version: 1.21.3
summary: TLS certificates, from Let's Encrypt and other issuers
keywords: [letsencrypt, lets-encrypt, certbot, acme, tls]
description: |
  Issues and renews certificates. It comes with a ClusterIssuer for ACME, which
  is what tls=auto uses in packages such as caddy and webapp.
license: Apache-2.0
homepage: https://cert-manager.io
scope: cluster
provides:
  cert-manager.io: 1.0.0
  acme.cert-manager.io: 1.0.0
permissions:
  # Secret and the name below are for handing the ACME account's key to the garbage collector.
  write:
    - Certificate.cert-manager.io
    - ClusterIssuer.cert-manager.io
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    - CustomResourceDefinition.apiextensions.k8s.io
    - Issuer.cert-manager.io
    - MutatingWebhookConfiguration.admissionregistration.k8s.io
    - PodMonitor.monitoring.coreos.com
    - Role.rbac.authorization.k8s.io
    - RoleBinding.rbac.authorization.k8s.io
    - Secret
    - ServiceMonitor.monitoring.coreos.com
    - ValidatingWebhookConfiguration.admissionregistration.k8s.io
  secrets: [acme-account-key]
