package ingressfilter

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestRedirectsShadowTheRoutersOfHostsWithTLS(t *testing.T) {
	const (
		tlsForA = `"tls": [{"hosts": ["a.test"]}], `
		rootOfA = `"rules": [{"host": "a.test", "http": {"paths": [{"path": "/", "pathType": "Prefix"}]}}]`
	)
	for name, test := range map[string]struct{ option, spec, want string }{
		"no TLS": {"", rootOfA, ""},
		"TLS":    {"", tlsForA + rootOfA, `34 (Host("a.test") && PathPrefix("/")) && (Host("a.test"))`},
		"TLS for other hosts": {"", `"tls": [{"hosts": ["b.test"]}, {"hosts": ["*.c.test"]}], ` + rootOfA,
			`34 (Host("a.test") && PathPrefix("/")) && (Host("b.test") || Host("*.c.test"))`},
		"TLS for all hosts": {"", `"tls": [{}], ` + rootOfA, `34 Host("a.test") && PathPrefix("/")`},
		"default backend":   {"", tlsForA + `"defaultBackend": {}`, `-2147483647 (PathPrefix("/")) && (Host("a.test"))`},
		"path types": {"pathmatcher=PathRegexp",
			`"tls": [{}], "rules": [{"http": {"paths": [{"path": "/a", "pathType": "Exact"}, {"path": "/b", "pathType": "Prefix"},
				{"path": "/c.*", "pathType": "ImplementationSpecific"}, {"pathType": "ImplementationSpecific"}]}}, {"host": "b.test"}]`,
			`11 Path("/a"); 17 PathPrefix("/b"); 19 PathRegexp("/c.*")`},
		"old syntax": {"rulesyntax=v2", `"tls": [{}], "rules": [{"host": "*.test", "http": {"paths": [{}]}}]`,
			`45 HostRegexp("{subdomain:[a-zA-Z0-9-]+}.test")`},
		"priority":            {"priority=1000", `"tls": [{}], ` + rootOfA, `1001 Host("a.test") && PathPrefix("/")`},
		"only HTTPS is named": {"entrypoints=websecure", `"tls": [{}], ` + rootOfA, `34 Host("a.test") && PathPrefix("/")`},
		"HTTP is asked for":   {"entrypoints=websecure, web", tlsForA + rootOfA, ""},
	} {
		option, value, _ := strings.Cut(test.option, "=")
		var parsed ingress
		text := fmt.Sprintf(`{"metadata": {"annotations": {"traefik.ingress.kubernetes.io/router.%s": %q}}, "spec": {%s}}`, option, value, test.spec)
		must(t, json.Unmarshal([]byte(text), &parsed))
		var got []string
		for _, one := range redirectsOf(&parsed) {
			got = append(got, fmt.Sprint(one.Priority, " ", one.Rule))
		}
		if strings.Join(got, "; ") != test.want {
			t.Errorf("%s\n got %s\nwant %s", name, strings.Join(got, "; "), test.want)
		}
	}
}
