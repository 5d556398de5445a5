// The postgresql package, for PostgreSQL 17.
package main

import "kpkg.dev/kpkg/packages/postgresql/internal/postgres"

func main() { postgres.Main(17, "docker.io/library/postgres:17.10") }
