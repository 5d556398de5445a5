name: metrics-server
version: 0.8.1
summary: CPU and memory figures for kubectl top and autoscalers
keywords: [top, hpa, autoscaling]
description: |
  Metrics Server collects the use of CPU and memory from each kubelet, and
  serves it as the API metrics.k8s.io. It verifies the kubelets' certificates.
license: Apache-2.0
homepage: https://github.com/kubernetes-sigs/metrics-server
scope: cluster
kubernetes: ">=1.31"
provides:
  metrics.k8s.io: 1.0.0
permissions:
  read:
    - Node
    - NodeMetrics.metrics.k8s.io
  write:
    - APIService.apiregistration.k8s.io
    - ClusterRole.rbac.authorization.k8s.io
    - ClusterRoleBinding.rbac.authorization.k8s.io
    - Role.rbac.authorization.k8s.io
    - RoleBinding.rbac.authorization.k8s.io
    # The chart makes these only if its values ask for them.
    - Certificate.cert-manager.io
    - Issuer.cert-manager.io
    - ServiceMonitor.monitoring.coreos.com
