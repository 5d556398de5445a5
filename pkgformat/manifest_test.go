package pkgformat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func TestParseManifest(t *testing.T) {
	got, err := ParseManifest("kpkg.yaml", []byte("name: no\nversion: 1.10\nrequires: {db: 15.10}\noneWay: [1.10]\nupgradeThrough: [1.0]\npermissions:\n  exec: yes\n  read: [Node, Ingress.networking.k8s.io]\n"))
	want := Manifest{
		Name: "no", Version: "1.10", Release: 1, Scope: ScopeNamespace, Runtime: RuntimeWASM,
		Requires: map[string]string{"db": "15.10"},
		OneWay:   []string{"1.10"}, UpgradeThrough: []string{"1.0"},
		Permissions: Permissions{Exec: true, Read: []string{"Node", "Ingress.networking.k8s.io"}},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

const minimal = "name: a\nversion: 1.0.0\n"

var badManifests = map[string]string{
	"":                                      "f is empty",
	"name: a":                               "f:1: version is missing",
	"name: A\nversion: 1":                   `f:1: name: "A" is not a valid name`,
	"name: a\nversion: one":                 `f:2: version: "one" is not a semantic version`,
	"name: a\nversion: ''":                  `f:2: version: "" is not a semantic version`,
	minimal + "sumnary: x":                  `f:3: unknown key "sumnary": did you mean "summary"?`,
	minimal + "permissions: {exce: true}":   `did you mean "exec"?`,
	minimal + "permissions: {read: [pods]}": `f:3: permissions.read: "pods" is not a kind`,
	minimal + "keywords: [Redis]":           `f:3: keywords: "Redis" is not a valid name`,
	minimal + "oneWay: 1.0":                 "f:3: oneWay must be a list",
	minimal + "oneWay: [^1]":                `f:3: oneWay: "^1" is not a semantic version`,
	minimal + "upgradeThrough: [old]":       `f:3: upgradeThrough: "old" is not a version range`,
	minimal + "upgradeThrough: ['>2 <1']":   `f:3: upgradeThrough: no version is in the range`,
	minimal + "release: 0":                  "f:3: release: must be 1 or more",
	minimal + "severalInstances: true":      "f:3: severalInstances: is for scope: cluster",
	minimal + "scope: global":               "f:3: scope: must be namespace or cluster",
	minimal + "requires: [db]":              "f:3: requires must map names to versions",
	minimal + "requires:\n  db: new":        `f:4: requires.db: "new" is not a version range`,
	minimal + "kubernetes: >=1.30":          `the value of kubernetes has characters that YAML reads as syntax: quote it`,
	minimal + "name: b":                     `f:3: the key "name" is already set on line 1`,
	minimal + "---\nname: b":                "f:4: a second document",
}

func TestParseManifestErrors(t *testing.T) {
	for text, want := range badManifests {
		_, err := ParseManifest("f", []byte(text))
		expect.Error(t, err, want)
	}
}

func FuzzParseManifest(f *testing.F) {
	f.Add(minimal)
	for text := range badManifests {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := ParseManifest("f", []byte(text)); err == nil {
			if back, ok := ParseTag(m.Tag()); !ok || Compare(m, back) != 0 {
				t.Errorf("%+v has a tag that reads as %+v", m, back)
			}
		}
	})
}

func TestTagsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	for range 500 {
		version := fmt.Sprintf("1.%d%s%s%s", random.IntN(20), pick("", ".3"), pick("", "-1", "-r2", "-rc.1"), pick("", "+r1", "+a-r3.4"))
		m := Manifest{Version: version, Release: 1 + random.IntN(12)}
		if back, ok := ParseTag(m.Tag()); !ok || !reflect.DeepEqual(back, m) || strings.Contains(m.Tag(), "+") {
			t.Fatalf("%+v has the tag %s, which reads as %+v", m, m.Tag(), back)
		}
	}
	for _, tag := range []string{"latest", "1.2.3", "sha256-abc.sig", "1.0.0_r0", "1.0.0_r01", "_r1", "v1.0.0_r1"} {
		if _, ok := ParseTag(tag); ok {
			t.Errorf("%s was read as a version", tag)
		}
	}
}

func TestCompare(t *testing.T) {
	ordered := []string{"1.9.0_r3", "1.10.0-rc.1_r9", "1.10_r2", "1.10.0_r10"}
	for i := range ordered[1:] {
		a, _ := ParseTag(ordered[i])
		b, _ := ParseTag(ordered[i+1])
		if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
			t.Errorf("%s is not before %s", ordered[i], ordered[i+1])
		}
	}
}

func TestNewerFormat(t *testing.T) {
	if _, err := ParseMetadata([]byte(`{"name":{"of":"another type"},"format":3}`)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestValidatorRemembersEachCheckApart(t *testing.T) {
	var v Validator
	good := Manifest{Name: "app", Version: "1.0.0", Release: 1, Scope: ScopeNamespace, Runtime: RuntimeWASM, Requires: map[string]string{"example.com": "^1"}}
	rangeAsVersion, groupAsName := good, good
	rangeAsVersion.Version, groupAsName.Name = "^1", "example.com"
	for range 2 {
		if err := v.Validate(good); err != nil {
			t.Error(err)
		}
		if v.Validate(rangeAsVersion) == nil || v.Validate(groupAsName) == nil {
			t.Error("a text passed for having passed as something else")
		}
	}
}
