name: gateway-api
version: 1.6.3
summary: The CRDs of Gateway API
keywords: [gateway, httproute]
description: |
  Defines Gateways, HTTPRoutes and the other kinds of Gateway API, which a
  controller such as traefik then serves. An upgrade migrates stored objects.
  CRDs that a cloud manages are left alone.
license: Apache-2.0
homepage: https://gateway-api.sigs.k8s.io
scope: cluster
kubernetes: ">=1.31"
provides:
  gateway.networking.k8s.io: 1.6.3
permissions:
  read:
    - GatewayClass.gateway.networking.k8s.io
  write:
    - CustomResourceDefinition.apiextensions.k8s.io
    - ValidatingAdmissionPolicy.admissionregistration.k8s.io
    - ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io
