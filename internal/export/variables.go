package export

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/state"
)

// secret is a secret that an export refers to.
type secret struct {
	instance state.Key
	// label is the setting's key, or the name of a patch's field. place tells apart those with one label.
	label, place string
	// description is for the user.
	description string
	ref         *secretRef
}

// secretRef names the variable that gives a secret on a cluster which has none stored.
type secretRef struct {
	Env  string `json:"env"`
	Keep bool   `json:"keep"`
}

func shortDigest(parts ...string) string {
	return fmt.Sprintf("%.3x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

func variableName(words ...string) string {
	name := strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(strings.Join(words, "_")), "_"), "_")
	if name == "" || name[0] <= '9' {
		return "_" + name // no shell takes a digit first
	}
	return name
}

// nameVariables gives each secret a variable of its own. Secrets that would share a name all get a longer one,
// so that none depends on their order, and a variable that is set for one can't pass to another.
func nameVariables(secrets []secret) {
	spellings := []func(secret) string{
		func(s secret) string { return variableName(s.instance.Name, s.label) },
		func(s secret) string { return variableName(s.instance.Namespace, s.instance.Name, s.label) },
		func(s secret) string {
			return variableName(s.instance.Name, s.label, shortDigest(s.instance.String(), s.label, s.place))
		},
	}
	taken := map[string]bool{}
	for _, spell := range spellings {
		counts := map[string]int{}
		for _, s := range secrets {
			if s.ref.Env == "" {
				counts[spell(s)]++
			}
		}
		for _, s := range secrets {
			if name := spell(s); s.ref.Env == "" && counts[name] == 1 && !taken[name] {
				s.ref.Env = name
			}
		}
		for name := range counts {
			taken[name] = true
		}
	}
	// Only a collision of digests leaves one without a name.
	for _, s := range secrets {
		for n := 1; s.ref.Env == ""; n++ {
			if name := variableName(s.instance.Name, s.label, strconv.Itoa(n)); !taken[name] {
				s.ref.Env, taken[name] = name, true
			}
		}
	}
}
