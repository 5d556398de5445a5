// The postgresql package, for PostgreSQL 16.
package main

import "kpkg.dev/kpkg/packages/postgresql/internal/postgres"

func main() { postgres.Main(16, "docker.io/library/postgres:16.14") }
