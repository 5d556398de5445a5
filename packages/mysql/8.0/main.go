// The mysql package, for MySQL 8.0.
package main

import "kpkg.dev/kpkg/packages/mysql/internal/mysql"

func main() { mysql.Main(mysql.Series80) }
