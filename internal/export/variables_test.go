package export

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/state"
)

func TestEachSecretHasAVariable(t *testing.T) {
	rows := []struct{ instance, label, place, want string }{
		{"a/blog", "token", "", "BLOG_TOKEN"},
		{"a/shop", "token", "", "A_SHOP_TOKEN"},
		{"b/shop", "token", "", "B_SHOP_TOKEN"},
		{"a/2048", "token", "", "_2048_TOKEN"},
		{"a/w", "env.a-b", "", "W_ENV_A_B_[0-9A-F]{6}"},
		{"a/w", "env.A_B", "", "W_ENV_A_B_[0-9A-F]{6}"},
		{"a/w-env", "a.b", "", "W_ENV_A_B_[0-9A-F]{6}"},
		{"a/p", "key", "patch 1", "P_KEY_[0-9A-F]{6}"},
		{"a/p", "key", "patch 2", "P_KEY_[0-9A-F]{6}"},
		// The longer name of the first two is the short one of the third.
		{"c/x", "key", "", "X_KEY_[0-9A-F]{6}"},
		{"d/x", "key", "", "D_X_KEY"},
		{"e/c-x", "key", "", "C_X_KEY"},
	}
	name := func(reversed bool) []string {
		secrets := make([]secret, len(rows))
		for i, row := range rows {
			namespace, instance, _ := strings.Cut(row.instance, "/")
			secrets[i] = secret{instance: state.Key{Namespace: namespace, Name: instance}, label: row.label, place: row.place, ref: &secretRef{}}
		}
		ordered := slices.Clone(secrets)
		if reversed {
			slices.Reverse(ordered)
		}
		nameVariables(ordered)
		var names []string
		for _, s := range secrets {
			names = append(names, s.ref.Env)
		}
		return names
	}
	names := name(false)
	for i, row := range rows {
		if !regexp.MustCompile("^"+row.want+"$").MatchString(names[i]) || slices.Index(names, names[i]) != i {
			t.Errorf("%s of %s has the variable %s, want %s and no other's", row.label, row.instance, names[i], row.want)
		}
	}
	if again := name(true); !slices.Equal(again, names) {
		t.Errorf("in another order the variables are %q, not %q", again, names)
	}
}
