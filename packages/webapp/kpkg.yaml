name: webapp
version: 1.0.0
release: 5
summary: Any container image as a web application
description: |
  Runs your image behind a Service and a host, with migrations, background
  workers and scheduled jobs, and if you ask for them a database, a cache, a
  queue, a bucket and a volume.
optional:
  mysql: "*"
  postgresql: "*"
  rabbitmq: "*"
  s3: "*"
  valkey: "*"
