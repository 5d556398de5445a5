name: mysql
version: 8.0.33
release: 2
summary: Relational database server
keywords: [mariadb, mysql-server]
description: |
  One MySQL server on a volume, with a generated password, a database and user
  for each dependent, and a verified upgrade from 8.0 to 8.4 that keeps the old data.
license: GPL-2.0-only
homepage: https://www.mysql.com
permissions:
  exec: true
