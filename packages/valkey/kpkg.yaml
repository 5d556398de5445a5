name: valkey
version: 9.1.0
release: 4
summary: In-memory key-value store that speaks the Redis protocol
keywords: [redis, redis-server, keydb]
description: |
  One Valkey server with a generated password and its data on a volume. Each
  dependent gets a user of its own, confined to one numbered database.
license: BSD-3-Clause
homepage: https://valkey.io
permissions:
  exec: true
