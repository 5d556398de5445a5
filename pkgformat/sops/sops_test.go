package sops

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

var (
	identity = expect.Must(age.GenerateX25519Identity())
	findSOPS = sync.OnceValues(exec.Command("../../.ci/sops").Output)
)

func ourKey() ([]age.Identity, error) { return []age.Identity{identity}, nil }

// encrypt has the real sops encrypt a file, to a stranger and to our key. Config holds more lines of its creation rule.
func encrypt(t *testing.T, name, text, config string) []byte {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs sops, which micromamba installs")
	}
	dir := t.TempDir()
	recipients := expect.Must(age.GenerateX25519Identity()).Recipient().String() + "," + identity.Recipient().String()
	for name, text := range map[string]string{name: text, ".sops.yaml": "creation_rules:\n- age: " + recipients + "\n  " + config + "\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), strings.TrimSpace(string(expect.Must(findSOPS()))), "encrypt", name)
	command.Dir, command.Stderr = dir, t.Output()
	return expect.Must(command.Output())
}

func asJSON(documents []yamldoc.Document) string {
	var texts []string
	for _, d := range documents {
		texts = append(texts, string(d.JSON))
	}
	return strings.Join(texts, "\n")
}

const everything = `# A comment
password: "p#ss: *word" # after a value
empty: ""
nothing: null
pin: "0012"
port: 5432
ratio: 1.5
debug: false
on_unencrypted: true
text: |
  two
  lines ü
base: &base {a: 1}
merged:
  <<: *base
  b: 2
list:
  # within a list
  - one
  - {name: x, password: [1, true]}
  - []
`

func TestReadsWhatSOPSWrites(t *testing.T) {
	const json = `{"a": {"password": "x", "n": 12, "f": 0.5, "t": true, "z": null}, "list": ["y", 3]}`
	for _, file := range [][2]string{{"a.yaml", everything}, {"a.json", json}, {"two.yaml", "password: a\n---\nb: 2\n"}} {
		want := asJSON(expect.Must(yamldoc.ReadManifests(file[0], []byte(file[1]))))
		for _, config := range []string{"", "encrypted_regex: ^password$", "encrypted_regex: ^password$\n  mac_only_encrypted: true"} {
			data := encrypt(t, file[0], file[1], config)
			// Git on Windows changes the line ends, and an editor may add a byte-order mark.
			for _, data := range [][]byte{data, []byte("\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"))} {
				plain, err := Decrypt(file[0], data, ourKey)
				if got := asJSON(plain.Documents); err != nil || got != want || !IsEncrypted(data) {
					t.Errorf("%s with %q gives %v\n%s\nwant\n%s", file[0], config, err, got, want)
				}
			}
		}
	}
}

func TestSaysWhichValuesWereEncrypted(t *testing.T) {
	plain := expect.Must(Decrypt("a.yaml", encrypt(t, "a.yaml", "day: 2026-01-02\nuser: ann\npassword: sesame\n", "encrypted_regex: ^password$"), ourKey))
	if len(plain.Decrypted) != 1 || plain.Decrypted[0].Value != "sesame" || plain.Decrypted[0].Line != 3 {
		t.Errorf("decrypted are %+v", plain.Decrypted)
	}
}

func TestReadsDotenvAndBinary(t *testing.T) {
	plain, err := Decrypt("a.env", encrypt(t, "a.env", "# note\nA=x=y\nB=two\\nlines\nC=\n", ""), ourKey)
	if got := asJSON(plain.Documents); err != nil || got != `{"A":"x=y","B":"two\nlines","C":""}` {
		t.Errorf("dotenv gives %s, %v", got, err)
	}
	const content = "\x00\xff\xfe key\n"
	plain, err = Decrypt("key", encrypt(t, "key", content, ""), ourKey)
	if err != nil || plain.Decrypted[0].Value != content {
		t.Errorf("a binary file gives %+v, %v", plain, err)
	}
	ini := encrypt(t, "a.ini", "[db]\npassword = x\n", "")
	_, err = Decrypt("a.ini", ini, ourKey)
	expect.Error(t, err, "INI")
	expect.Error(t, RefuseFile("a.ini", ini), "encrypted with SOPS")
}

func TestRefusesAnyChange(t *testing.T) {
	text := string(encrypt(t, "a.yaml", "a: one\nb: two\nhost_unencrypted: ours\nlist: [x, y]\n", ""))
	a, b := regexp.MustCompile(`(?m)^a: .*\n`).FindString(text), regexp.MustCompile(`(?m)^b: .*\n`).FindString(text)
	items := regexp.MustCompile(`(?m)^ +- ENC.*\n`).FindAllString(text, -1)
	for change, changed := range map[string]string{
		"a plain value":   strings.Replace(text, "ours", "theirs", 1),
		"an added key":    "c: three\n" + text,
		"a dropped key":   strings.Replace(text, b, "", 1),
		"a moved value":   strings.Replace(text, b, "b"+a[1:], 1),
		"a list's order":  strings.Replace(text, items[0]+items[1], items[1]+items[0], 1),
		"the MAC's scope": text + "    mac_only_encrypted: true\n",
		"an alias":        "c: &c {}\nd: *c\n" + text,
	} {
		if _, err := Decrypt("a.yaml", []byte(changed), ourKey); !errors.Is(err, errAltered) {
			t.Errorf("%s gives %v", change, err)
		}
	}
}

func TestKeys(t *testing.T) {
	data, dir := encrypt(t, "a.yaml", "a: one\n", ""), t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	file := filepath.Join(dir, "keys")
	if err := os.WriteFile(file, []byte("\ufeff# created: today\r\n"+identity.String()+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ key, file, want string }{
		{identity.String(), "", ""},
		{"", file, ""},
		{"", "", "it is encrypted to age1"},
		{expect.Must(age.GenerateX25519Identity()).String(), "", identity.Recipient().String()},
		{identity.Recipient().String(), "", "SOPS_AGE_KEY must hold age's private keys"},
		{"", file + "-gone", "Check SOPS_AGE_KEY_FILE"},
	} {
		t.Setenv(KeyVariable, c.key)
		t.Setenv(KeyFileVariable, c.file)
		_, err := Decrypt("a.yaml", data, MachineKeys)
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

const sample = "a: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\nsops:\n  kms: [{arn: x}]\n  mac: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\n"

func TestTellsAFileFromAPageThatQuotesOne(t *testing.T) {
	for text, encrypted := range map[string]bool{
		sample: true, "<<<<<<< HEAD\nb: 1\n=======\n>>>>>>> theirs\n" + sample: true, "age-encryption.org/v1\n-> X25519": true, "\x00GITCRYPT\x00abc": true, "<pre>\n" + sample + "</pre>": false, "sops: {enabled: true}\n": false,
	} {
		if err := RefuseFile("file", []byte(text)); errors.Is(err, ErrEncrypted) != encrypted {
			t.Errorf("%q gives %v", text, err)
		}
	}
	_, err := Decrypt("a.yaml", []byte(sample), ourKey)
	expect.Error(t, err, "no KMS or PGP")
}

func FuzzDecrypt(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("A=b\nsops_age__list_0__map_enc=x\nsops_mac=ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Decrypt("file", data, ourKey); err == nil {
			t.Errorf("%q is decrypted, though it wasn't encrypted to our key", data)
		}
	})
}
