name: prometheus
version: 3.16.0
summary: Monitoring system that collects metrics and evaluates alerts
description: |
  One Prometheus server with its data on a volume. Dependents register their
  targets and rules, and promtool validates all config before it is loaded.
keywords: [monitoring, metrics, alerts, alerting, observability, kube-prometheus-stack]
license: Apache-2.0
homepage: https://prometheus.io
provides:
  metrics: 1.0.0
permissions:
  exec: true
  read:
    - ClusterRole.rbac.authorization.k8s.io
