package credentials

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/instance"
)

// maxLoginBytes is more than any password or URL has, and less than most files.
const maxLoginBytes = 2048

// These match keys as [normal] gives them. The first group of each is the stem, which a user's key and a password's share.
var (
	passwordKey  = regexp.MustCompile(`^(.*?)-?(?:password|passwd|\bpass|\bpwd)$`)
	userKey      = regexp.MustCompile(`^(.*?)-?(?:user-?name|user|login|email)$`)
	secretKey    = regexp.MustCompile(`^(.*?)-?secret-?(?:access-)?key$`)
	accessKey    = regexp.MustCompile(`^(.*?)-?access-?key(?:-id)?$`)
	tokenKey     = regexp.MustCompile(`^(?:token|api-?key|(?:.*-)?(?:admin|root|master)-(?:api-)?(?:token|key))$`)
	detailKey    = regexp.MustCompile(`^(?:host|port|database|dbname|vhost|endpoint|region|bucket|url|uri)$`)
	adminKey     = regexp.MustCompile(`\b(?:admin|root|postgres|superuser)\b`)
	notALoginKey = regexp.MustCompile(`\b(?:smtp|mail|ldap|bind|proxy|registry|tls|ssl|key-?store|trust-?store|jks|encryption|key-pass(?:word)?)\b`)
	wordStart    = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

// normal writes adminPassword and ADMIN_PASSWORD as admin-password.
func normal(key string) string {
	return strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(wordStart.ReplaceAllString(key, "$1-$2")))
}

// origin tells what a user has given an instance, mostly to log in to something else, from what it has made.
type origin struct {
	given sets.Set[string]
	chart bool
}

func originOf(rel *instance.Release) origin {
	o := origin{given: sets.New[string](), chart: rel.Declarative()}
	if rel == nil {
		return o
	}
	for decoder := json.NewDecoder(bytes.NewReader(rel.Input.Values)); ; {
		token, err := decoder.Token()
		if err != nil {
			return o
		}
		if text, isText := token.(string); isText {
			o.given.Insert(strings.TrimSpace(text))
		}
	}
}

// loginsIn returns the logins of a Secret, with no user's name but those that it holds itself.
func loginsIn(secret corev1.Secret, from origin) []Login {
	// The other types of Kubernetes' own are for TLS, SSH, registries and service accounts.
	if strings.Contains(string(secret.Type), "kubernetes.io/") && secret.Type != corev1.SecretTypeBasicAuth {
		return nil
	}
	values, details := map[string]string{}, map[string]string{}
	for key, value := range secret.Data {
		if !isShortText(value) || notALoginKey.MatchString(normal(key)) {
			continue
		}
		values[key] = string(value)
		if detailKey.MatchString(normal(key)) {
			details[key] = string(value)
		}
	}
	keys := slices.Sorted(maps.Keys(values))
	var logins []Login
	for _, key := range keys {
		name, given := normal(key), from.given.Has(strings.TrimSpace(values[key]))
		login := Login{Secret: secret.Name, Key: key, Password: values[key], Details: details}
		switch {
		case passwordKey.MatchString(name) && (!given || from.chart || name == Password):
			login.UsernameKey = partner(keys, userKey, passwordKey.FindStringSubmatch(name)[1])
		case secretKey.MatchString(name) && !given:
			login.UsernameKey = partner(keys, accessKey, secretKey.FindStringSubmatch(name)[1])
			if login.UsernameKey == "" {
				continue // alone, it is a key that the app signs with
			}
		case tokenKey.MatchString(name) && !given:
		default:
			continue
		}
		login.Username, login.rank[1] = values[login.UsernameKey], rankOf(name)
		logins = append(logins, login)
	}
	return logins
}

func rankOf(name string) int {
	switch {
	case name == Password:
		return 0
	case !passwordKey.MatchString(name):
		return 3
	case adminKey.MatchString(name):
		return 1
	}
	return 2
}

// partner returns the key of a kind that has a stem, or "". A user's name comes before an email address.
func partner(keys []string, kind *regexp.Regexp, stem string) string {
	for _, key := range slices.Backward(keys) {
		if match := kind.FindStringSubmatch(normal(key)); match != nil && match[1] == stem {
			return key
		}
	}
	return ""
}

// isShortText is false of a file, such as a private key or a configuration.
func isShortText(value []byte) bool {
	line := bytes.TrimRight(value, "\r\n")
	isText := utf8.Valid(line) && !bytes.ContainsFunc(line, unicode.IsControl)
	return isText && len(line) > 0 && len(line) <= maxLoginBytes && !bytes.Contains(line, []byte("-----BEGIN"))
}
