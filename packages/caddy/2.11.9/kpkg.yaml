name: caddy
version: 2.11.9
summary: Web server for a static site or a reverse proxy
keywords: [nginx, apache, httpd]
description: |
  Serves a folder of files or an existing volume, proxies to another service,
  or runs your own Caddyfile. Setting host adds an Ingress or an HTTPRoute.
license: Apache-2.0
homepage: https://caddyserver.com
suggests:
  metrics: ^1
