package credentials

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/operate"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

func secretOf(name, pairs string) corev1.Secret {
	secret := corev1.Secret{Data: map[string][]byte{}}
	secret.Name = name
	for pair := range strings.SplitSeq(pairs, " ") {
		key, value, _ := strings.Cut(pair, "=")
		secret.Data[key] = []byte(value)
	}
	return secret
}

func TestLoginsAreToldFromOtherSecrets(t *testing.T) {
	for _, test := range []struct {
		data  string
		chart bool
		want  string
	}{
		{data: "host=db username=postgres password=p url=u", want: "postgres:p"},
		{data: "endpoint=e accessKey=a secretKey=s", want: "a:s"},
		{data: "admin-user=admin admin-password=p ldap-toml=", chart: true, want: "admin:p"},
		{data: "admin-user=admin admin-password=given", chart: true, want: "admin:given"},
		{data: "rootUser=r rootPassword=p", chart: true, want: "r:p"},
		{data: "ADMIN_EMAIL=e ADMIN_USERNAME=u ADMIN_PASS=p", want: "u:p"},
		{data: "admin-token=t", chart: true, want: ":t"},
		{data: "wordpress-password=p smtp-password=given", chart: true, want: ":p"},
		{data: "SECRET_KEY_BASE=s SECRET_KEY=s DB_USER=u DB_PASSWORD=given bypass=yes"},
		{data: "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=given token=given KPKG_BACKUP_PASSPHRASE=p"},
		{data: "tls.key=k keystore-password=p erlang-cookie=c password=two\nlines root-key=-----BEGIN", chart: true},
	} {
		var got []string
		for _, login := range loginsIn(secretOf("app", test.data), origin{given: sets.New("given"), chart: test.chart}) {
			got = append(got, login.Username+":"+login.Password)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%q has the logins %q, not %q", test.data, got, test.want)
		}
	}
	tls := secretOf("app", "password=p")
	tls.Type = corev1.SecretTypeTLS
	if logins := loginsIn(tls, origin{}); len(logins) > 0 {
		t.Errorf("a TLS Secret has the logins %v", logins)
	}
}

func TestUserComesFromTheEnvironment(t *testing.T) {
	var container corev1.Container
	err := yaml.Unmarshal([]byte(`
envFrom: [{configMapRef: {name: settings}}]
env:
- {name: POSTGRES_USER, value: shop}
- {name: POSTGRES_PASSWORD_FILE, value: /secrets/password}
- {name: POSTGRES_POSTGRES_PASSWORD_FILE, value: /secrets/postgres-password}
- {name: BLOG_DATABASE_USER, value: wrong}
- {name: BLOG_PASSWORD, valueFrom: {secretKeyRef: {name: app, key: blog-password}}}
- {name: BLOG_DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: other, key: cache-password}}}
`), &container)
	if err != nil {
		t.Fatal(err)
	}
	env := environmentOf(container, map[string]map[string]string{"settings": {"BLOG_USERNAME": "user", "BLOG_EMAIL": "user@example.com"}})
	for key, want := range map[string]string{
		"password": "shop", "postgres-password": "postgres", "blog-password": "user", "mariadb-root-password": "root", "cache-password": "",
	} {
		if got := userFor(Login{Secret: "app", Key: key}, []environment{env}); got != want {
			t.Errorf("%s is for the user %q, not %q", key, got, want)
		}
	}
}

func TestValueDoesNotGuess(t *testing.T) {
	c := &Credentials{Name: "shop", app: &operate.App{Instance: instance.Instance{Scope: object.Scope{Key: state.Key{Namespace: "test", Name: "shop"}}}}}
	c.secrets = []corev1.Secret{secretOf("a", "password=1 host=a port=5"), secretOf("b", "password=2 host=b port=5")}
	for _, secret := range c.secrets {
		c.Logins = append(c.Logins, loginsIn(secret, origin{})...)
	}
	for _, key := range []string{"password", "host"} {
		if value, err := c.Value(key); err == nil || !strings.Contains(err.Error(), key+" --secret b") {
			t.Errorf("%s is %q, with the error %v", key, value, err)
		}
	}
	c.Logins[1].rank[0]++
	for key, want := range map[string]string{"password": "1", "port": "5"} {
		if value, err := c.Value(key); value != want || err != nil {
			t.Errorf("%s is %q, with the error %v", key, value, err)
		}
	}
}

func TestRouteAddresses(t *testing.T) {
	decode := func(kind, spec string) *object.Object {
		obj := &object.Object{}
		encoded, err := yaml.YAMLToJSON([]byte("{" + kind + ", metadata: {namespace: test, name: shared}, spec: " + spec + "}"))
		if err != nil || json.Unmarshal(encoded, obj) != nil {
			t.Fatalf("%s is malformed", spec)
		}
		return obj
	}
	const route = "apiVersion: v1, kind: Any"
	site := installertest.NewCluster()
	site.Put(decode("apiVersion: gateway.networking.k8s.io/v1, kind: Gateway", "{listeners: [{name: a, protocol: HTTP}, {name: b, protocol: HTTPS, hostname: '*.secure.test'}]}"))
	got := slices.Concat(
		ingressURLs(decode(route, "{tls: [{hosts: [a.test]}], rules: [{host: a.test}, {host: b.test, http: {paths: [{path: /app}]}}, {host: '*.test'}, {}]}")),
		httpRouteURLs(t.Context(), site, decode(route, "{hostnames: [c.secure.test, d.test], parentRefs: [{name: shared}], rules: [{backendRefs: [{name: app}]}]}")),
		httpRouteURLs(t.Context(), site, decode(route, "{hostnames: [redirected.test], rules: [{}]}")),
		openShiftURLs(decode(route, "{host: e.test, tls: {termination: edge}}")),
	)
	if want := []string{"https://a.test", "http://b.test/app", "https://c.secure.test", "http://d.test", "https://e.test"}; !slices.Equal(got, want) {
		t.Errorf("the addresses are %q", got)
	}
}
