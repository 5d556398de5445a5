name: tenant
version: 1.0.0
requires:
  postgresql: "*"
  valkey: "*"
