name: postgresql
version: "16.14"
release: 5
summary: Relational database server
keywords: [postgres, pg, psql, pgsql]
description: |
  One PostgreSQL server on a volume, with a generated password, backups, and
  verified upgrades between major versions that keep the old data.
license: PostgreSQL
homepage: https://www.postgresql.org
permissions:
  exec: true
