module: sigs.k8s.io/gateway-api
version: v1.6.3
sum: h1:lKpJa5bGlraC/QeACvCpsHLdmO6y0iKfzVl6gzaFEYc=
files:
  standard: config/crd/standard/gateway.*.yaml
  experimental: config/crd/experimental/gateway.*.yaml
