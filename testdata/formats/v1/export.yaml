format: 1
packages:
  - name: docs
    package: caddy
    version: ^2.11.2
    pin: 2.11.2-1
    namespace: web
  - name: chart
    package: https://charts.example.com/app
    version: 1.0.0-rc.1 || ^1.0.0
    pin: 1.0.0-rc.1
    namespace: web
