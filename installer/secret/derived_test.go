package secret

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	token      = "Zk8qW3nT7vLp2XcR9bYd4HsM"
	passphrase = "correct-horse-battery-staple"
	dsn        = "postgres://shop:Tr0ub4dor@shop-postgresql.c9akciq32rga.example.com:5432/orders?sslmode=verify-full"
	keyLine    = "MC4CAQAwBQYDK2VwBCIEIHq3Zr8mN1xTt5Vb7KpLw0YcUe2GdJs9AfRi4oXh6MnB"
	pemKey     = "-----BEGIN PRIVATE KEY-----\n" + keyLine + "\n-----END PRIVATE KEY-----\n"
	configFile = "# The database\nhost: shop-postgresql\nsecretName: shop-tls-cert\nimagePullPolicy: IfNotPresent\nauth: none\n" +
		"password: open sesame, please\nclient_secret: 'it''s-mine'\nseed: " + token + "\n"
	jsonFile = `{"type":"service_account","host":"db.example.com","db":{"user":"shop-reader","password":"a\"b<c>1"},"motto":"blue-whale-sings","token":"sesame"}`
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func knowing(secrets ...string) *Redactor {
	r := &Redactor{}
	r.Add(secrets...)
	return r
}

func TestMasksWhatTemplatesMakeOfASecret(t *testing.T) {
	for name, c := range map[string]struct{ secret, text, want string }{
		"trunc":                   {token, "id=" + token[:8] + ";", "id=***;"},
		"substr":                  {token, "x" + token[5:17] + "x", "x***x"},
		"upper":                   {token, "a " + strings.ToUpper(token), "a ***"},
		"lower of a part":         {token, "app-" + strings.ToLower(token[:10]), "app-***"},
		"letters of a token":      {"a1b2c3qwrtzpsdfg", "is qwrtzpsd", "is ***"},
		"short in upper case":     {"hunter2", "-p HUNTER2 Hunter2", "-p *** ***"},
		"word in upper case":      {"sesame", "SESAME", "***"},
		"not ASCII":               {"пароль-секрет", "a ПАРОЛЬ-С", "a ***"},
		"host in upper case":      {"db.example.com", "at DB.EXAMPLE.COM", "at ***"},
		"passphrase cut":          {passphrase, "is " + passphrase[:10], "is ***"},
		"most of a passphrase":    {passphrase, "is horse-battery-staple", "is ***"},
		"trimPrefix":              {"sk_live_" + token, "k=" + token, "k=***"},
		"start of a long one":     {strings.Repeat(token, 100), "a " + token[:8], "a ***"},
		"pair":                    {"admin:sesame", "admin --password=sesame", "admin --password=***"},
		"setting":                 {"TOKEN=abc123", "is abc123", "is ***"},
		"DSN":                     {dsn, "shop:Tr0ub4dor", "shop:***"},
		"DSN in upper case":       {dsn, "TR0UB4DOR", "***"},
		"escaped in a URL":        {"redis://:p%40ss%2F1@cache", "p@ss/1 p%40ss%2F1", "*** ***"},
		"MySQL's DSN":             {"shop:hunter2@tcp(db:3306)/shop", "is hunter2", "is ***"},
		"libpq's DSN":             {"host=db password=hunter2 user=shop", "is hunter2", "is ***"},
		"query":                   {"https://example.com/x?a=b&token=hunter2&c=d", "is hunter2", "is ***"},
		"webhook":                 {"https://hooks.example.com/services/" + token, "is " + token, "is ***"},
		"b64dec":                  {b64("open sesame"), "say open sesame", "say ***"},
		"b64dec of a DSN":         {b64(dsn), "is Tr0ub4dor", "is ***"},
		"Basic":                   {"Basic " + b64("ann:hunter2"), "is hunter2", "is ***"},
		"registry login":          {`{"auths":{"r.example.com":{"auth":"` + b64("ann:hunter2") + `"}}}`, "is hunter2", "is ***"},
		"b32enc":                  {"hunter2", "a " + base32.StdEncoding.EncodeToString([]byte("hunter2")), "a ***"},
		"b32enc and lower":        {token, "a " + strings.ToLower(base32.StdEncoding.EncodeToString([]byte(token))), "a ***"},
		"hex":                     {token, "a " + hex.EncodeToString([]byte(token)), "a ***"},
		"b64enc of a part":        {token, "a " + b64(token[3:13]), "a ***"},
		"b64enc and trunc":        {token, "a " + b64(token)[:13], "a ***"},
		"b64enc and lower":        {token, "a " + strings.ToLower(b64(token)), "a ***"},
		"b64enc twice":            {token, "a " + b64(b64(token)), "a ***"},
		"wrapped base64":          {"hunter2", "a " + b64("hunter2")[:5] + "\n  " + b64("hunter2")[5:], "a ***"},
		"urlquery of a part":      {"a&b/c=d+e?f#g%h", "q=" + url.QueryEscape("a&b/c=d+e"), "q=***"},
		"fromJson":                {jsonFile, `is a"b<c>1`, "is ***"},
		"fromJson, any field":     {jsonFile, "blue-whale-sings", "***"},
		"fromJson, a word":        {jsonFile, "sesame", "***"},
		"fromYaml":                {configFile, "say open sesame, please", "say ***"},
		"fromYaml, quoted":        {configFile, "is it's-mine", "is ***"},
		"fromYaml and trunc":      {configFile, "is " + token[:9], "is ***"},
		"indent":                  {pemKey, "  -----BEGIN PRIVATE KEY-----\n  " + keyLine + "\n", "  -----BEGIN PRIVATE KEY-----\n  ***\n"},
		"end of a key in JSON":    {`{"private_key":"-----BEGIN PRIVATE KEY-----\n` + keyLine + `\nAbc=\n-----END PRIVATE KEY-----\n"}`, keyLine + "\n Abc=", "***\n ***"},
		"part of a key":           {pemKey, "is " + keyLine[21:53], "is ***"},
		"key on one line":         {strings.ReplaceAll(pemKey, "\n", " "), "is " + keyLine, "is ***"},
		"overlapping with itself": {"abab", "x ababab y", "x *** y"},
	} {
		if got := knowing(c.secret).Text(c.text); got != c.want {
			t.Errorf("%s: %q gives %q, want %q", name, c.text, got, c.want)
		}
	}
}

func TestLeavesOrdinaryTextReadable(t *testing.T) {
	certificate := "-----BEGIN CERTIFICATE-----\nMA0GCSqGSIb3DQEBAQUAA4IBDwAwggEKAoIBAQ" + token + "\n-----END CERTIFICATE-----"
	for secret, texts := range map[string][]string{
		dsn:                                   {"postgres", "postgres://other", "Service/shop-postgresql", "shop-postgresql.c9akciq32rga.example.com:5432", "orders", "sslmode=verify-full"},
		"postgres://postgres:postgres@db":     {"image: postgres:16"},
		"amqp://app:password@queue":           {"wrong password"},
		"amqp://app:test@queue":               {"nginx:latest"},
		pemKey:                                {"-----BEGIN PRIVATE KEY-----", "no PRIVATE KEY found", keyLine[:21] + "AAAA"},
		b64(pemKey):                           {"-----END PRIVATE KEY-----"},
		strings.ReplaceAll(pemKey, "\n", " "): {"-----BEGIN PRIVATE KEY-----"},
		certificate:                           {"-----BEGIN CERTIFICATE-----", "MA0GCSqGSIb3DQEBAQUAA4IBDwAwggEKAoIBAQDDDD"},
		configFile:                            {"shop-postgresql", "shop-tls-cert", "IfNotPresent", "none", "the database", "cannot open it", "imagePullPolicy", "wrong password"},
		jsonFile:                              {"service_account", "db.example.com", "shop-reader", `{"type":"service"}`},
		"db.prod.example.com":                 {"api.prod.example.com"},
		"ops@corp.example.com":                {"corp.example.com"},
		"registry.example.com/shop:1.4":       {"registry.example.com/shop:1.5"},
		"busybox:1.35":                        {"busybox:1.36", "1.35"},
		"shop-postgresql:5432":                {"shop-postgresql", "5432"},
		"10.96.120.15":                        {"10.96.120.16"},
		"/etc/shop/tls/server.key":            {"/etc/shop/tls/server.crt"},
		"shop-postgres-password":              {"shop-postgres", "Pod/shop-postgres-primary", "wrong password"},
		"mypassword123":                       {"wrong password", "DB_PASSWORD"},
		"postgres:" + token:                   {"postgres:16"},
		"postgres":                            {"POSTGRES_DB"},
		"secret":                              {"Secret", "Secret/shop"},
		token:                                 {token[:7], logLine, ""},
	} {
		for _, text := range texts {
			if got := knowing(secret).Text(text); got != text {
				t.Errorf("the secret %q turns %q into %q", secret, text, got)
			}
		}
	}
}

func TestHoldsOnlyWhatRepeatsASecret(t *testing.T) {
	r := knowing(token, dsn, pemKey, "sesame", "ab")
	for text, want := range map[string][2]bool{
		"x" + token: {true, true}, b64("u:" + token + "@h"): {true, true}, url.QueryEscape(dsn): {true, true}, keyLine: {true, true},
		"open sesame": {true, false}, "ab": {true, false},
		"cab": {}, "": {}, token[:20]: {}, strings.ToLower(token): {}, "Tr0ub4dor": {}, "-----BEGIN PRIVATE KEY-----": {},
	} {
		if got := [2]bool{r.Holds(text), r.HoldsLong(text)}; got != want {
			t.Errorf("Holds and HoldsLong of %q are %v, want %v", text, got, want)
		}
	}
}

func TestKeysAreMaskedAndNoneIsLost(t *testing.T) {
	fields := map[string]any{"password": 1, token[:9]: 2, strings.ToLower(token): 3, "x-" + token: 4}
	knowing(token, "password").Keys(fields)
	if want := map[string]any{"password": 1, "***": 2, "*** (2)": 3, "x-***": 4}; !maps.Equal(fields, want) {
		t.Errorf("got %v, want %v", fields, want)
	}
}

const printable = lettersAndDigits + "!\"#$%&'()+,-./:;<=>?@[\\]^_`{|}~"

func TestNoDigitWithABitOfASecretShows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	encoders := []struct {
		bits   int
		encode func([]byte) string
	}{
		{6, base64.StdEncoding.EncodeToString}, {6, base64.RawURLEncoding.EncodeToString}, {5, base32.StdEncoding.EncodeToString}, {4, hex.EncodeToString},
	}
	for range 3000 {
		secret := randomText(random, printable, 4+random.IntN(40))
		// The secret has none of these characters, so the mask has no reason to go further.
		before, after := randomText(random, "*\t\xfe", random.IntN(9)), randomText(random, "*\t\xfe", random.IntN(9))
		r := knowing(secret)
		for _, e := range encoders {
			text := e.encode([]byte(before + secret + after))
			first, end := len(before)*8/e.bits, (len(before+secret)*8+e.bits-1)/e.bits
			start, rest, found := strings.Cut(r.Text(text), Mask)
			if !found || !strings.HasPrefix(text[:first], start) || !strings.HasSuffix(text[end:], rest) {
				t.Fatalf("%q is in digits %d to %d of %s, which gives %s", secret, first, end, text, r.Text(text))
			}
			if len(start) < first-2 || len(rest) < len(strings.TrimRight(text[end:], "="))-2 {
				t.Fatalf("%q is only in digits %d to %d of %s, which gives %s", secret, first, end, text, r.Text(text))
			}
		}
	}
}

func TestOverlappingSecretsAreMaskedWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 3000 {
		// With two letters, secrets overlap in every way. They are too short to have parts.
		text := randomText(random, "#%", 40)
		hidden := make([]bool, len(text))
		var r Redactor
		for range 1 + random.IntN(5) {
			secret := randomText(random, "#%", 4+random.IntN(4))
			r.Add(secret)
			r.Text(text) // so that the index grows step by step
			for at := range text {
				if strings.HasPrefix(text[at:], secret) {
					copy(hidden[at:], slices.Repeat([]bool{true}, len(secret)))
				}
			}
		}
		var want strings.Builder
		for at := range text {
			switch {
			case !hidden[at]:
				want.WriteByte(text[at])
			case at == 0 || !hidden[at-1]:
				want.WriteString(Mask)
			}
		}
		if got := r.Text(text); got != want.String() {
			t.Fatalf("with %v, %s gives %s, want %s", r.known, text, got, want.String())
		}
	}
}

func TestAnyPartOfATokenIsMasked(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var r Redactor
	var tokens []string
	for i := range 600 {
		drawn := randomText(random, []string{lettersAndDigits, generatedAlphabet, "0123456789abcdef"}[i%3], 26+random.IntN(40))
		tokens = append(tokens, drawn)
		r.Add([]string{drawn, "sk_live_" + drawn, "https://u:" + drawn + "@h/", `{"x":"` + drawn + `"}`, b64(drawn)}[i%5])
	}
	for _, drawn := range tokens {
		for _, change := range []func(string) string{strings.Clone, strings.ToUpper, strings.ToLower, b64} {
			length := minRun + random.IntN(len(drawn)-minRun)
			part := change(drawn[random.IntN(len(drawn)-length+1):][:length])
			if got := r.Text("(" + part + ")"); got != "(***)" {
				t.Errorf("%s of %s gives %s", part, drawn, got)
			}
		}
	}
}

func TestSecretsMayBeAddedDuringSearches(t *testing.T) {
	var r Redactor
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			random := rand.New(rand.NewPCG(seed, 4))
			for range 50 {
				secret := randomText(random, lettersAndDigits, 20)
				r.Add(secret)
				if got := r.Text("is " + secret); got != "is ***" {
					t.Errorf("%s gives %s", secret, got)
				}
			}
		})
	}
	group.Wait()
}

func FuzzRedactor(f *testing.F) {
	for _, secret := range []string{token, dsn, pemKey, configFile, jsonFile, b64(jsonFile), `a="\`, "::::", "://@", "pw='", "\xff\x80\x80\x80", "--------"} {
		f.Add(secret, b64(secret))
	}
	f.Fuzz(func(t *testing.T, secret, text string) {
		got := knowing(secret).Text(text + secret + text)
		if len(secret) >= minSecretText && !strings.Contains(secret, "*") && strings.Contains(got, secret) {
			t.Errorf("%q shows in %q", secret, got)
		}
	})
}
