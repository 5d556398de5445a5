package pkgvalues

import (
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// misreadSecrets are values that YAML drops, cuts short or refuses unless they are quoted.
var misreadSecrets = []string{
	"&S3CRET", "&S3CRET x", "&x S3CRET", `&x "S3CRET"`, "&S3CRET$x", "&S3CRET&x",
	"#S3CRET", "# S3CRET", "S3CRET #x", "x #S3CRET", "S3CRET\t# x", "é S3CRET #x",
	"!S3CRET", "!S3CRET x", "! S3CRET", "!!S3CRET", "!!x S3CRET", "!x!S3CRET", "!S3CRET^x", "!S3CRET%x", "!<S3CRET",
	"*S3CRET", "*S3CRET x", "*S3CRET$x", "@S3CRET", "%S3CRET", "`S3CRET", "|S3CRET", ">S3CRET",
}

func TestMisreadSecretsAreNamed(t *testing.T) {
	for _, place := range []struct{ step, line, setting string }{
		{"yaml password: %s", "f:1:", "password"},
		{"yaml text: é # a\r\n\r\npassword: %s\r\nreplicas: 2\r\n", "f:3:", "password"},
		{"yaml text: a\n---\ntokens:\n  A: a\n  'B': %s\n  C: c\n", "f:5:", "tokens.B"},
		{"yaml text: |\n  a: *S3CRET\n# b: *S3CRET\nkeys:\n  - a\n  - %s\n  - c\n", "f:6:", "keys[1]"},
		{"yaml text: a\ntokens: {Å: å, B: %s}\nreplicas: 2\n", "f:2:", "tokens.B"},
		{"yaml tokens: {\n  A: a,\n  B: %s\n}\n", "f:3:", "tokens.B"},
		{"yaml {text: a, keys: [a, %s]}", "f:1:", "keys[1]"},
		{"set tokens={B: %s, C: c}", "--set tokens:1:", "B"},
		{"set keys=[%s]", "--set keys:1:", "[0]"},
	} {
		for _, secret := range misreadSecrets {
			step := fmt.Sprintf(place.step, secret)
			got, err := edit("", step)
			said := fmt.Sprint(err)
			named := strings.HasPrefix(said, place.line) && strings.Contains(said, place.setting+" ") && strings.Contains(said, "quote it")
			if !named || strings.Contains(said, "S3CRET") {
				t.Errorf("%q: got %s, %v", step, got, err)
			}
		}
	}
}

func TestSecretsOfAnyPunctuationAreNamed(t *testing.T) {
	const punctuation = "&*!#@%|>,:?[]{}$^'\"\\-=<~a"
	for _, layout := range []string{"yaml text: a\ntokens:\n  A: a\n  B: %s\n  C: c\n", "yaml tokens: {B: %s}"} {
		for _, first := range "&*!#" {
			for _, second := range punctuation {
				for _, third := range punctuation {
					secret := fmt.Sprintf("%cx%c%cS3CRET", first, second, third)
					got, err := edit("", fmt.Sprintf(layout, secret))
					said := fmt.Sprint(err)
					if !strings.Contains(said, "tokens.B ") || strings.Contains(said, "S3CRET") {
						t.Errorf("%q: got %s, %v", fmt.Sprintf(layout, secret), got, err)
					}
				}
			}
		}
	}
}

func TestOtherMisreadSecrets(t *testing.T) {
	for step, want := range map[string]string{
		"yaml password: !":                         "f:1: the secret password",
		"yaml password: S3CRET\n  x #y":            "f:1: the secret password",
		"yaml pin: #1234":                          "f:1: the secret pin",
		"yaml text: &p S3CRET #x\npassword: *p":    "f:1: the secret password",
		"yaml tokens:\n  <<:\n    A: &S3CRET":      "f:3: the secret tokens.A",
		"yaml tokens:\n  A: >1":                    "f:2: the secret tokens.A would be lost or changed, as YAML reads it as the start of a block",
		"yaml tokens: {A: x,S3CRET}":               "f:1: the secret tokens.A would be lost or changed, as YAML ends it at a comma",
		"yaml {password: x,S3CRET}":                "f:1: the secret password",
		"yaml tokens: {A:#S3CRET}":                 "f:1: an entry of tokens has no value",
		"yaml {password:S3CRET}":                   "f:1: an entry of the values has no value",
		"set tokens={A=S3CRET}":                    "an entry of tokens has no value",
		"yaml text: &S3 a\npassword: *S3CRET\n":    "f:2: not valid YAML: the value of password",
		"yaml text: &a a\nlogo: *a\n\tpassword: x": "not valid YAML: found character that cannot start any token",
	} {
		_, err := edit("", step)
		if expect.Error(t, err, want); strings.Contains(fmt.Sprint(err), "S3CRET") {
			t.Errorf("%q shows the secret: %v", step, err)
		}
	}
}

func TestSecretsThatAreReadAsWritten(t *testing.T) {
	const stored = `{"password":"old"}`
	for step, want := range map[string]string{
		"yaml password: null":                             `{}`,
		"yaml password: ~ # unset":                        `{}`,
		"yaml password:":                                  `{}`,
		"yaml password:\n# a comment\ntext: a":            `{"text":"a"}`,
		"yaml password:\n!!str text: a":                   `{"text":"a"}`,
		"yaml {password: , text: a}":                      `{"text":"a"}`,
		`yaml password: "&a #b" # a comment`:              `{"password":"&a #b"}`,
		"yaml password: '*a' #comment":                    `{"password":"*a"}`,
		"yaml password: a#b&c!d*e,f\n# a comment":         `{"password":"a#b&c!d*e,f"}`,
		"yaml password: # a comment\n  a":                 `{"password":"a"}`,
		"yaml password: |- # a comment\n  #a #b":          `{"password":"#a #b"}`,
		"yaml password: !!str 12":                         `{"password":"12"}`,
		"yaml password: &p a\n---\ntext: *p":              `{"password":"a","text":"a"}`,
		"yaml text: &p a\npassword: *p # a comment":       `{"password":"a","text":"a"}`,
		"yaml pin: 1234 # no number has a comment in it":  `{"password":"old","pin":1234}`,
		"yaml tokens: # none yet":                         stored,
		"yaml tokens: &unused # a comment\n  A: a":        `{"password":"old","tokens":{"A":"a"}}`,
		"yaml tokens: {A: a, B: } # a comment":            `{"password":"old","tokens":{"A":"a"}}`,
		"yaml text: a # not a secret\nlabels: {a: &b c }": `{"labels":{"a":"c"},"password":"old","text":"a"}`,
		"set password=&a #b":                              `{"password":"&a #b"}`,
	} {
		if got, err := edit(stored, step); err != nil || string(got) != want {
			t.Errorf("%q: got %s, %v; want %s", step, got, err, want)
		}
	}
}

func TestMisreadSecretInPartOfADocument(t *testing.T) {
	document := expect.Must(yamldoc.ReadManifests("f", []byte("- name: a\n  values:\n    password: &S3CRET\n")))[0]
	var values yamldoc.Document
	if err := document.Items()[0].Fill(yamldoc.Fields{"name": new(string), "values": &values}); err != nil {
		t.Fatal(err)
	}
	_, err := testSchema.Edit(nil, []Edit{expect.Must(FromDocument(values))})
	expect.Error(t, err, "f:3: the secret password")
}
