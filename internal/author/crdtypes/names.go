package crdtypes

import (
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var (
	// word is capitals, small letters and digits, in that order: "dns01", "HTTPRoute" or "URLs".
	word = regexp.MustCompile(`\p{Lu}*[\p{Ll}\p{Lo}]+\p{Nd}*|\p{Lu}+\p{Nd}*|\p{Nd}+`)

	initialisms = strings.Fields(`ACL ACME API ARN AWS CA CIDR CPU CRD CRL CSI CSR DB DNS FQDN GCP GID GRPC HTTP HTTPS ID IP JKS JSON JWT
		NFS OCSP OIDC PEM PKCS RFC SNI SQL SSH SSL TCP TLS TSIG TTL UDP UID URI URL UUID YAML`)
)

// goName makes an exported identifier of any text. It has no underscore.
func goName(text string) string {
	name := camelCase(text)
	if !token.IsExported(name) {
		return "X" + name
	}
	return name
}

func camelCase(text string) string {
	var name strings.Builder
	for _, w := range word.FindAllString(text, -1) {
		upper := strings.ToUpper(w)
		if slices.Contains(initialisms, strings.TrimRightFunc(upper, unicode.IsDigit)) {
			name.WriteString(upper)
			continue
		}
		letters := []rune(w)
		letters[0] = unicode.ToUpper(letters[0])
		name.WriteString(string(letters))
	}
	return name.String()
}

// scope holds the identifiers that are taken in a package or a struct.
type scope map[string]bool

// take returns the name or, if that is taken, NAME_2, NAME_3 and so on.
func (s scope) take(name string) string {
	free := name
	for n := 2; s[free]; n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	s[free] = true
	return free
}

// fitsTag reports whether a field's name can stand in a json tag.
func fitsTag(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}
