package e2e

import (
	"strings"
	"testing"
)

// TestKillMySQLUpgrade has a dependent write, with an account that the upgrade must convert.
func TestKillMySQLUpgrade(t *testing.T) {
	if !full {
		t.Skip("it takes minutes: see make test-full")
	}
	t.Parallel()
	s := newLab(t).newSite(t)
	sql := func(query string) string {
		t.Helper()
		rows, err := s.kubectl("exec", "-n", s.namespace, "mysql-0", "--", "mysql", "-u", "root", "-BNe", query)
		noError(t, err)
		return rows
	}
	serves := func(want string) func() {
		return func() {
			mustSay(t, sql("select concat(left(version(), 3), ' ', plugin) from mysql.user where user = 'kpkg_shop'"), want)
		}
	}
	s.pushImages("slow/mysql:8.0.33", "slow/mysql:8.4.2")
	s.writeDependent("shop", "mysql")
	s.run("install mysql@8.0 -y --set parameters.default_authentication_plugin=mysql_native_password")
	s.run("install ./shop.kpkg -y -f shop.yaml")
	sql("create table kpkg_shop.writes (n int primary key)")
	s.killUpgrade(upgradeStory{
		instance: "mysql",
		command:  "upgrade mysql@8.4 -y --unset parameters.default_authentication_plugin",
		steps: []string{
			"inspect-for-8.4", "stop-for-8.4", "backup-for-8.4", "convert-for-8.4", "switch-for-8.4", "verify-for-8.4", pointOfNoReturn, "open-for-8.4",
		},
		undoIn: []string{"backup-for-8.4", "verify-for-8.4"},
		writer: writer{
			image: "docker.io/library/mysql:8.0.33", secret: "binding.mysql.shop",
			script: writeLoop(`MYSQL_PWD=$password mysql --connect-timeout=2 -h "$host" -u "$username" "$database" -e "insert into writes values ($n)"`),
		},
		stored:    func() []string { return strings.Fields(sql("select n from kpkg_shop.writes")) },
		servesOld: serves("8.0 mysql_native_password"),
		servesNew: serves("8.4 caching_sha2_password"),
	})

	// The rows of 8.4 outlast a removal, and nothing starts 8.0 beside them.
	s.run("run mysql delete-old-data -y")
	mustSay(t, s.start("rollback mysql 1 -y", nil).exits(1), "8.0's files are no longer in the claim")
	s.run("remove shop mysql -y")
	mustSay(t, s.start("install mysql@8.0 -y", nil).exits(1), "install mysql@8.4")
	s.run("install mysql -y")
	serves("8.4 caching_sha2_password")()
	mustSay(t, sql("select count(*) > 0 from kpkg_shop.writes"), "1")
}
