name: webapp
version: 1.0.0
release: 3
summary: Any container image as a web application
description: |
  Runs your image behind a Service and a host, with migrations, background
  workers and scheduled jobs, and a database and a cache if you ask for them.
optional:
  postgresql: "*"
  valkey: "*"
