package pkgvalues

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

var (
	// secretName matches the names of settings and variables that hold a secret.
	secretName = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?s?|pwd|secret|tokens?|credentials?|[a-z0-9._-]key|salt|dsn|webhook_?url|api_?url)$`)
	// referenceName matches those among them that only say where a secret is, or that mean another kind of key.
	referenceName = regexp.MustCompile(`(?i)existing|(pull|tls|from|ca|cert)secret$|(topology|label|selector|password|user|username|token|public)_?key$`)
	// secretGroup matches the maps whose entries are all secrets.
	secretGroup = regexp.MustCompile(`(?i)^(extra|env)?(secrets?|credentials|tokens|passwords|apiKeys)(data|env|envs|vars|files|values)?$|^stringData$|^envRenderSecret$`)
	// plainMember matches the entries of such a map that describe a Secret, and are not its content.
	plainMember = regexp.MustCompile(`(?i)^(name|namespace|type|key|path|mountPath|enabled|create|user|username|host|port)$|existing|secretName`)
	// keyOwner matches the maps in which a bare "key" is a secret, and not the name of a label or of a Secret's entry.
	keyOwner = regexp.MustCompile(`(?i)encrypt|licen[cs]e|sign|api|master|auth|jwt|session|cookie|tls|ssh|private`)
	// plainArgument matches a flag's value that is no secret, whatever the flag: a switch, or a reference to a variable.
	plainArgument = regexp.MustCompile(`^(|true|false|\$\(\w+\))$`)
	// secretText matches a private key, and a URL with a password.
	secretText = regexp.MustCompile(`PRIVATE KEY-----|://[^/\s:@]*:[^/\s@]+@`)
)

// withGuessed adds, for a chart, marks for the values that look like secrets. No chart says which of its values are.
func (s *Schema) withGuessed(values json.RawMessage, marks Marks) Marks {
	if !s.HoldsChartValues() {
		return marks
	}
	marks = slices.Clone(marks)
	s.walk(values, func(here shape, at yamldoc.KeyPath, value any) bool {
		if !here.forChart && !s.IsChart() {
			return len(at) == 0
		}
		// A variable, as a container lists it.
		entry, _ := value.(map[string]any)
		if name, _ := entry["name"].(string); namesSecret(name) && entry["value"] != nil {
			marks = append(marks, at.Member("value").String())
		}
		list, _ := value.([]any)
		for _, i := range secretArguments(list) {
			marks = append(marks, at.Index(strconv.Itoa(i)).String())
		}
		if isSecretLeaf(at, value) {
			marks = append(marks, at.String())
		}
		return true
	})
	return marks
}

func namesSecret(name string) bool {
	return secretName.MatchString(name) && !referenceName.MatchString(name)
}

// secretArguments returns the places, in a list that may be a command line, that hold the value of a flag such as --api-key.
func secretArguments(list []any) []int {
	var places []int
	for i, item := range list {
		text, _ := item.(string)
		flag, value, isJoined := strings.Cut(text, "=")
		if !strings.HasPrefix(flag, "-") || !namesSecret(flag) {
			continue
		}
		if !isJoined && i+1 < len(list) {
			i++
			value, _ = list[i].(string)
		}
		isNextFlag := !isJoined && strings.HasPrefix(value, "-")
		if !isNextFlag && !plainArgument.MatchString(value) {
			places = append(places, i)
		}
	}
	return places
}

func isSecretLeaf(at yamldoc.KeyPath, value any) bool {
	text, _ := value.(string)
	_, isNumber := value.(json.Number)
	if text == "" && !isNumber {
		return false
	}
	own := at[len(at)-1].Name
	if secretText.MatchString(text) || namesSecret(own) {
		return true
	}
	if len(at) == 1 {
		return false
	}
	parent := at[len(at)-2].Name
	switch {
	case at[len(at)-1].IsIndex:
		return namesSecret(parent)
	case own == "value" && namesSecret(parent):
		return true
	case own == "key":
		return keyOwner.MatchString(parent) && !strings.Contains(strings.ToLower(parent), "secret")
	}
	return secretGroup.MatchString(parent) && !plainMember.MatchString(own)
}
