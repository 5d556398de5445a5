name: miniflux
version: 2.3.5
release: 5
summary: Minimalist feed reader
keywords: [rss, freshrss]
description: |
  Reads RSS, Atom and JSON feeds, and keeps them in PostgreSQL. The first user
  is an administrator with a generated password. Setting host adds an Ingress
  or an HTTPRoute.
license: Apache-2.0
homepage: https://miniflux.app
permissions:
  exec: true
requires:
  postgresql: ">=15"
recommends:
  ingress: "*"
