package sync

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readTexts(t *testing.T, texts ...string) (*File, error) {
	var paths []string
	for i, text := range texts {
		paths = append(paths, filepath.Join(t.TempDir(), fmt.Sprintf("%d.yaml", i)))
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Read(Inputs{}, paths)
}

func TestFileAsPeopleWriteIt(t *testing.T) {
	f, err := readTexts(t,
		"\ufeff---\r\n# ours\r\npackages:\r\n- &docs {name: docs, package: caddy, version: 2.10}\r\n- {<<: *docs, name: blog}\r\n- package: oci://host/team/app@^1\r\n---\r\n",
		"# nothing yet\n", `{"packages": [{"name": "blog", "version": "3"}, {"name": "docs", "absent": true}, {"name": "valkey"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range f.entries {
		got = append(got, e.name+"="+e.request())
	}
	if want := []string{"blog=caddy@3", "app=oci://host/team/app@^1", "valkey=valkey"}; !slices.Equal(got, want) {
		t.Errorf("the entries are %q, want %q", got, want)
	}
}

var badFiles = map[string]string{
	"":                                                 "write `packages: []`",
	"packages:\n":                                      "0.yaml:1: there is no list of packages",
	"packages: {docs: caddy}":                          "packages must be a list",
	"packages:\n- caddy":                               "0.yaml:2: expected lines of key: value",
	"packages:\n- name: a\n  valeus: {}":               `0.yaml:3: unknown key "valeus": did you mean "values"?`,
	"packages:\n- name: a\n  name: b":                  "0.yaml:3",
	"packages: []\n---\npackages: []":                  "0.yaml:3: a second document",
	"format: 2\nfuture: x":                             "upgrade kpkg",
	"cluster:\npackages: []":                           "cluster must be a cluster's ID",
	"packages: [{name: a, namespace: A}]":              "not a namespace's name",
	"packages: [{package: a@1, version: 2}]":           "the version is given twice",
	"packages: [{name: a, secrets: {token: hunter2}}]": "the secret token must say where its value is",
	"packages: [{name: a, files: {site: nowhere}}]":    "files.site: there is no file or folder",
	"packages: []\nrepositories: [{name: a, address: oci://h/p}]": "either `key:`",
}

func TestBadFileIsRefused(t *testing.T) {
	for text, want := range badFiles {
		f, err := readTexts(t, text)
		if err == nil {
			err = f.firstFault()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestLockIDOfAnotherFile(t *testing.T) {
	if got := lockIDOf("../../testdata/formats/v1/packages.yaml"); got == "" || lockIDOf("nowhere.yaml") != "" {
		t.Errorf("the sample's ID is %q, and that of no file %q", got, lockIDOf("nowhere.yaml"))
	}
}

func TestLimitOnPackages(t *testing.T) {
	text, path := "packages:\n", filepath.Join(t.TempDir(), "packages.yaml")
	for i := range 2000 {
		text += fmt.Sprintf("- {name: app-%d, package: caddy}\n", i)
	}
	read := func(text string) (*File, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Read(Inputs{}, []string{path})
	}
	if file, err := read(text); err != nil || len(file.entries) != 2000 {
		t.Errorf("a file at the limit gives %v", err)
	}
	if _, err := read(text + "- name: caddy\n"); err == nil || !strings.Contains(err.Error(), "more packages than the limit of 2000") {
		t.Errorf("a file past the limit gives %v", err)
	}
}

func TestEntriesServeAndUse(t *testing.T) {
	f, err := readTexts(t,
		"packages:\n- {name: db, serves: [a, b], use: {dns: kpkg-system/inner, s3: store/s3, metrics: ops/prometheus}}\n",
		"packages:\n- {name: db, serves: ['team-*'], use: {metrics: ''}}\n")
	if err != nil {
		t.Fatal(err)
	}
	if e := f.entries[0]; fmt.Sprint(e.serves, e.use) != "[team-*] map[dns:kpkg-system/inner metrics: s3:store/s3]" {
		t.Errorf("it serves %q, and uses %q", e.serves, e.use)
	}
	for fields, want := range map[string]string{
		"serves: team-a":   "must be a list of namespaces",
		"serves: [Team_A]": "is not a namespace",
		"serves: ['']":     "is not a namespace",
		"use: {db: a/b/c}": "is not a valid name",
		"use: {db: /db}":   "is not a namespace's name",
	} {
		if _, err := readTexts(t, "packages:\n- {name: app, "+fields+"}\n"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", fields, err, want)
		}
	}
}
