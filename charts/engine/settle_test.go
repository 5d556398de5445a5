package engine_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/charts/engine"
	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/expect"
)

// These test package rendering, whose logic means something only over real templates.

// release is an instance of a chart that has a Secret, and perhaps other objects with data.
type release struct {
	t       *testing.T
	memory  string
	objects []json.RawMessage
	now     time.Time
	// lookupFinds says whether the Secret is there for `lookup`.
	lookupFinds       bool
	adopts, sameChart bool
	helms             []json.RawMessage
}

func newRelease(t *testing.T) *release { return &release{t: t, now: time.Now(), lookupFinds: true} }

// apply renders a version of the chart, twice as a plan and a run do, and returns the data of its objects.
func (r *release) apply(sameInput bool, files ...string) map[string]string {
	r.t.Helper()
	settler := rendering.Settler{
		Namespace: "web", Now: r.now, SameInput: sameInput, Adopts: r.adopts, SameChart: r.sameChart, Helms: r.helms,
		Earlier: func(rendering.Result) ([]json.RawMessage, error) { return r.objects, nil },
		Render: func(draws rendering.Draws) (rendering.Result, error) {
			request := requestFor(files...)
			request.Draws = draws
			return engine.New(engine.DefaultLimits).Render(r.t.Context(), request, r.lookup)
		},
	}
	var results [2]rendering.Result
	for i := range results {
		memory, err := rendering.ParseMemory(r.memory)
		if err == nil {
			results[i], err = settler.Settle(&memory)
		}
		if err == nil {
			r.memory, err = memory.Encode()
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
	r.objects = results[1].Objects
	if planned, run := dataOf(results[0].Objects), dataOf(r.objects); !maps.Equal(planned, run) {
		r.t.Fatalf("the plan has %v, and the run %v", planned, run)
	}
	return dataOf(r.objects)
}

func (r *release) lookup(rendering.Lookup) (json.RawMessage, error) {
	if !r.lookupFinds || len(r.objects) == 0 {
		return nil, nil
	}
	return r.objects[0], nil
}

func dataOf(objects []json.RawMessage) map[string]string {
	all := map[string]string{}
	for _, encoded := range objects {
		var obj struct {
			Kind             string
			Data, StringData map[string]string
		}
		_ = json.Unmarshal(encoded, &obj) // an object with no data adds none
		for key, value := range obj.Data {
			if plain, err := base64.StdEncoding.DecodeString(value); obj.Kind == "Secret" && err == nil {
				value = string(plain)
			}
			all[key] = value
		}
		maps.Copy(all, obj.StringData)
	}
	return all
}

func secretWith(lines string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n" + lines
}

func TestAnUpgradeKeepsPasswords(t *testing.T) {
	const file, before = "templates/secret.yaml", "stringData:\n  db: {{ randAlphaNum 16 }}\n  url: postgres://app:{{ randAlphaNum 16 }}@db/app\n"
	for name, next := range map[string][]string{
		"one is drawn before them": {file, secretWith("stringData:\n  new: {{ randAlphaNum 16 }}\n  db: {{ randAlphaNum 16 }}\n  url: postgres://app:{{ randAlphaNum 16 }}@db/app\n")},
		"they change places":       {file, secretWith("stringData:\n  url: postgres://app:{{ randAlphaNum 16 }}@db/app\n  db: {{ randAlphaNum 16 }}\n")},
		"the file is renamed":      {"templates/login.yaml", secretWith(before)},
		"they grow longer":         {file, secretWith("stringData:\n  db: {{ randAlphaNum 32 }}\n  url: postgres://app:{{ randAlphaNum 32 }}@db/app\n")},
		"they move to data":        {"templates/b.yaml", secretWith(`data: {db: {{ randAlphaNum 16 | b64enc }}, url: {{ printf "postgres://app:%s@db/app" (randAlphaNum 16) | b64enc }} }`)},
		"the Secret is renamed":    {file, "apiVersion: v1\nkind: Secret\nmetadata: {name: other}\n" + before},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelease(t)
			first := r.apply(false, file, secretWith(before))
			second := r.apply(false, next...)
			if second["db"] != first["db"] || second["url"] != first["url"] || second["new"] == first["db"] {
				t.Errorf("%v became %v", first, second)
			}
			// As after a rollback, or an upgrade that was unwound.
			if back := r.apply(false, file, secretWith(before)); !maps.Equal(back, first) {
				t.Errorf("%v came back as %v", first, back)
			}
		})
	}
}

func TestPasswordsThatComeByLookup(t *testing.T) {
	keys := func(names string) []string {
		return []string{"templates/secret.yaml", secretWith(`{{ $old := dig "data" dict (lookup "v1" "Secret" "web" "login") }}
data:
{{- range list ` + names + ` }}
  {{ . }}: {{ if hasKey $old . }}{{ get $old . }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
{{- end }}`)}
	}
	r := newRelease(t)
	first := r.apply(false, keys(`"a"`)...)
	second := r.apply(false, keys(`"a" "b"`)...)
	if second["a"] != first["a"] || second["b"] == first["a"] {
		t.Fatalf("%v became %v", first, second)
	}

	r.lookupFinds, r.memory = false, "" // removed, and never drawn by kpkg
	if returned := r.apply(false, keys(`"a" "b"`)...); !maps.Equal(returned, second) {
		t.Errorf("%v came back as %v", second, returned)
	}
}

func certified(host string) []string {
	return []string{
		"templates/secret.yaml", secretWith(`{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 90 $key }}{{ $cert := genSignedCertWithKey "` + host + `" nil nil 90 $ca $key }}
stringData: {ca: {{ $ca.Cert | quote }}, cert: {{ $cert.Cert | quote }}, hash: {{ bcrypt "x" | quote }}, at: "{{ now.UnixNano }}" }`),
		"templates/sum.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {plain: fixed, sum: "{{ include "app/templates/secret.yaml" . | sha256sum }}"} }`,
	}
}

func TestAdoptionKeepsWhatCantBeTraced(t *testing.T) {
	r := newRelease(t)
	helms := r.apply(false, certified("a")...)
	r.memory = ""
	if adopted := r.apply(true, certified("a")...); !maps.Equal(adopted, helms) {
		t.Fatalf("%v became %v", helms, adopted)
	}
	if upgraded := r.apply(false, certified("a")...); !maps.Equal(upgraded, helms) {
		t.Fatalf("%v became %v", helms, upgraded)
	}
	memory, _ := rendering.ParseMemory(r.memory)
	if !slices.Contains(memory.Secrets(), helms["hash"]) {
		t.Error("a pinned hash is not among the secrets")
	}

	// The old CA's key is unknown, so a new certificate needs a new CA.
	moved := r.apply(false, certified("b")...)
	if moved["cert"] == helms["cert"] || moved["ca"] == helms["ca"] || moved["sum"] == helms["sum"] || moved["hash"] != helms["hash"] {
		t.Errorf("%v became %v", helms, moved)
	}
}

func TestOnlyWhatDependsOnADrawIsPinned(t *testing.T) {
	chart := func(text string) []string {
		return []string{"templates/secret.yaml", secretWith("stringData: {plain: " + text + ", password: {{ randAlphaNum 16 }} }")}
	}
	r := newRelease(t)
	r.apply(false, chart("old")...)
	if data := r.apply(true, chart("new")...); data["plain"] != "new" {
		t.Errorf("got %v", data)
	}
}

func TestCertificatesAreDrawnAgainBeforeTheyExpire(t *testing.T) {
	r := newRelease(t)
	first := r.apply(false, certified("a")...)
	r.now = time.Now().AddDate(0, 0, 55)
	if kept := r.apply(true, certified("a")...); !maps.Equal(kept, first) {
		t.Fatalf("after 55 of 90 days, %v became %v", first, kept)
	}

	memory, _ := rendering.ParseMemory(r.memory)
	settler := rendering.Settler{
		Namespace: "web", Now: time.Now().AddDate(0, 0, 65), SameInput: true,
		Earlier: func(rendering.Result) ([]json.RawMessage, error) { return r.objects, nil },
		Render: func(draws rendering.Draws) (rendering.Result, error) {
			request := requestFor(certified("a")...)
			request.Draws = draws
			return render(t, request), nil
		},
	}
	result, err := settler.Settle(&memory)
	renewed := dataOf(result.Objects)
	if err != nil || renewed["cert"] == first["cert"] || renewed["sum"] == first["sum"] || renewed["hash"] != first["hash"] {
		t.Errorf("after 65 days, %v became %v: %v", first, renewed, err)
	}
}

func TestAdoptingWithOtherValuesKeepsChangedPasswords(t *testing.T) {
	at := func(host string) []string {
		return []string{"templates/secret.yaml", secretWith(`{{ $lower := randAlphaNum 16 | lower }}
stringData:
  lower: {{ $lower }}
  url: db://app:{{ $lower }}@` + host + `
  hash: {{ randAlphaNum 16 | sha256sum | trunc 20 | quote }}
  signed: {{ randAlphaNum 16 | sha256sum }}@` + host)}
	}
	r := newRelease(t)
	first := r.apply(false, at("old.example.com")...)
	r.memory, r.adopts = "", true
	second := r.apply(false, at("new.example.com")...)
	if second["lower"] != first["lower"] || second["hash"] != first["hash"] || second["url"] != "db://app:"+first["lower"]+"@new.example.com" {
		t.Errorf("%v became %v", first, second)
	}
	if !strings.HasSuffix(second["signed"], "@new.example.com") {
		t.Errorf("a field has missed the new value: %s", second["signed"])
	}
}

func TestANewUserGetsNoOnesPassword(t *testing.T) {
	for name, each := range map[string]string{
		"a key each":          "stringData:\n{{- range list USERS }}\n  {{ . }}: {{ randAlphaNum 12 }}\n{{- end }}",
		"a hash each":         "stringData:\n{{- range list USERS }}\n  {{ . }}: {{ randAlphaNum 12 | sha256sum | trunc 20 | quote }}\n{{- end }}",
		"a line each":         "stringData:\n  acl: |\n{{- range list USERS }}\n    {{ . }} {{ randAlphaNum 12 }}\n{{- end }}",
		"a hash in each line": "stringData:\n  acl: |\n{{- range list USERS }}\n    {{ . }} {{ randAlphaNum 12 | sha256sum }}\n{{- end }}",
		"through a helper": `{{ define "hash" }}{{ randAlphaNum 12 | sha256sum }}{{ end }}{{ $users := list }}` +
			`{{ range $i, $u := list USERS }}{{ $users = append $users (dict "username" $u "rank" $i) }}{{ end }}` +
			"stringData:\n  acl: |\n{{- range $users }}\n    {{ .username }} {{ include \"hash\" . }}\n{{- end }}",
		"from a map": `{{ $users := dict }}{{ range list USERS }}{{ $_ := set $users . dict }}{{ end }}` +
			"stringData:\n  acl: |\n{{- range $name, $_ := $users }}\n    {{ $name }} {{ randAlphaNum 12 | sha256sum }}\n{{- end }}",
	} {
		r, owners := newRelease(t), map[string]string{}
		r.sameChart = true
		lists := []string{
			`"bob" "carol"`, `"alice" "bob" "carol"`, `"carol" "dave"`, `"erin" "dave"`, `"erin"`,
			`"erin" "fred" "gina"`, `"gina" "hal" "fred" "erin"`, `"gina" "hal" "erin" "fred"`, `"fred" "bob"`,
		}
		for _, users := range lists {
			data := r.apply(false, "templates/s.yaml", secretWith(strings.Replace(each, "USERS", users, 1)))
			for line := range strings.Lines(data["acl"]) {
				data[strings.Fields(line)[0]] = strings.Fields(line)[1]
			}
			delete(data, "acl")
			for user, password := range data {
				known := slices.Contains(slices.Collect(maps.Values(owners)), user)
				if owner := owners[password]; owner != user && (owner != "" || known) {
					t.Errorf("%s: among %s, %s has the password of %q", name, users, user, owner)
				}
				owners[password] = user
			}
		}
	}
}

func TestAHashWithinTextStaysWhenOtherDrawsComeAndGo(t *testing.T) {
	const hash = "{{ randAlphaNum 12 | sha256sum }}"
	config := func(lines ...string) []string {
		return []string{"templates/s.yaml", `{{ define "hash" }}` + hash + "{{ end }}\n" + secretWith("stringData:\n  conf: |\n    "+strings.Join(lines, "\n    "))}
	}
	optional := func(condition, line string) string {
		return "{{ if " + condition + " }}\n    " + line + "\n    {{ end }}"
	}
	const direct, helped = "db=" + hash, `db={{ include "hash" . }}`
	for name, c := range map[string]struct{ before, after []string }{
		"an earlier one is turned on":  {config(optional("false", "new="+hash), direct), config(optional("true", "new="+hash), direct)},
		"an earlier one is turned off": {config(optional("true", `old={{ include "hash" . }}`), helped), config(optional("false", `old={{ include "hash" . }}`), helped)},
		"an earlier one is added":      {config(direct), config("new="+hash, direct)},
		"an earlier block is added": {
			config("{{ with randAlphaNum 12 }}db={{ sha256sum . }}{{ end }}"),
			config("new={{ with randAlphaNum 12 }}{{ sha256sum . }}{{ end }}", "{{ with randAlphaNum 12 }}db={{ sha256sum . }}{{ end }}"),
		},
		"another branch draws it": {
			config(`{{ if true }}` + direct + `{{ else }}` + helped + `{{ end }}`), config(`{{ if false }}` + direct + `{{ else }}` + helped + `{{ end }}`),
		},
		"its line is edited":     {config("a="+hash, direct), config("a="+hash, "db={{ sha256sum (randAlphaNum 12) }}")},
		"all move into a helper": {config("a="+hash, direct), config(`a={{ include "hash" . }}`, helped)},
	} {
		for _, adopted := range []bool{false, true} {
			r := newRelease(t)
			first := r.apply(false, c.before...)["conf"]
			if adopted {
				r.memory = ""
				r.apply(true, c.before...)
			}
			_, db, _ := strings.Cut(strings.TrimSpace(first), "db=")
			second, unrelated := r.apply(false, c.after...)["conf"], newRelease(t).apply(false, c.after...)["conf"]
			if !strings.Contains(second, "db="+db) || strings.Count(second, db) != 1 || len(second) != len(unrelated) {
				t.Errorf("%s, adopted %t: %q became %q", name, adopted, first, second)
			}
			if back := r.apply(false, c.before...)["conf"]; back != first {
				t.Errorf("%s, adopted %t: %q came back as %q", name, adopted, first, back)
			}
		}
	}
}

func TestDrawsFollowTheirLinesThroughSeveralVersions(t *testing.T) {
	r, hashes := newRelease(t), map[string]string{}
	for _, version := range []struct{ keys, pipeline string }{
		{"old db", "randAlphaNum 12 | sha256sum"}, {"db", "randAlphaNum 12 | sha256sum"}, {"db", "sha256sum (randAlphaNum 12)"},
		{"a b db", "sha256sum (randAlphaNum 12)"}, {"a b db", "(randAlphaNum 12) | sha256sum"},
	} {
		text := "stringData:\n  conf: |\n"
		for _, key := range strings.Fields(version.keys) {
			text += "    " + key + "={{ " + version.pipeline + " }}\n"
		}
		for _, line := range strings.Fields(r.apply(false, "templates/s.yaml", secretWith(text))["conf"]) {
			key, hash, _ := strings.Cut(line, "=")
			if hashes[key] = cmp.Or(hashes[key], hash); hashes[key] != hash {
				t.Errorf("in %v, %s has another hash", version, key)
			}
		}
	}
}

func TestAHashStaysWithAnEntryThatHasNoName(t *testing.T) {
	r, hashes, owners := newRelease(t), map[string]string{}, map[string]string{}
	r.sameChart = true
	for _, entries := range []string{"shop:r blog:r", "blog:r shop:r", "wiki:r blog:r shop:r", "wiki:r blog:w shop:r", "shop:r wiki:r"} {
		text := `{{ $all := list }}{{ range splitList " " "` + entries + `" }}{{ $all = append $all (split ":" . | toJson | fromJson) }}{{ end }}` +
			secretWith("stringData:\n  conf: |\n{{- range $all }}\n    {{ ._0 }}={{ randAlphaNum 12 | sha256sum }}\n{{- end }}")
		for _, line := range strings.Fields(r.apply(false, "templates/s.yaml", text)["conf"]) {
			database, hash, _ := strings.Cut(line, "=")
			hashes[database], owners[hash] = cmp.Or(hashes[database], hash), cmp.Or(owners[hash], database)
			if hashes[database] != hash || owners[hash] != database {
				t.Errorf("among %s, %s has another hash, that of %s", entries, database, owners[hash])
			}
		}
	}
}

func TestACertificateOutlastsAnEditOfItsLines(t *testing.T) {
	r, files := newRelease(t), certified("a")
	first := r.apply(false, files...)
	files[1] = strings.NewReplacer("$key", "$k", "$ca", "$authority", "$cert", "$c").Replace(files[1])
	if second := r.apply(false, files...); !maps.Equal(first, second) {
		t.Errorf("%v became %v", first, second)
	}
}

func TestAdoptionKeepsDrawnNames(t *testing.T) {
	chart := []string{"templates/all.yaml", `{{ $n := randAlphaNum 8 | lower }}
{apiVersion: v1, kind: Secret, metadata: {name: key-{{ $n }} }, stringData: {password: "{{ randAlphaNum 20 }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: at-{{ now.UnixNano }} }, data: {secret: key-{{ $n }}, suffix: "{{ $n }}"}}`}
	r := newRelease(t)
	first := r.apply(false, chart...)
	r.memory, r.helms = "", r.objects
	if second := r.apply(true, chart...); !maps.Equal(first, second) || !slices.EqualFunc(r.objects, r.helms, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		t.Errorf("%s became %s", r.helms, r.objects)
	}
	r.helms = nil
	if later := r.apply(false, chart...); !maps.Equal(first, later) {
		t.Errorf("%v later became %v", first, later)
	}
}

func TestABlockScalarEndsAsInHelm(t *testing.T) {
	if got := newRelease(t).apply(false, "templates/s.yaml", secretWith("stringData:\n  crontab: |\n    line")); got["crontab"] != "line\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPasswordReturnsWithItsSecret(t *testing.T) {
	const (
		db    = `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {db: "{{ randAlphaNum 16 }}"}}`
		app   = `{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {app: "{{ randAlphaNum 16 }}"}}`
		plain = `{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}`
	)
	for name, meanwhile := range map[string]string{"another takes its slot": app, "nothing is drawn": plain} {
		for _, adopted := range []bool{false, true} {
			r := newRelease(t)
			first := r.apply(false, "templates/all.yaml", db+"\n---\n"+app)
			if adopted {
				r.memory = "" // as when the chart has looked its passwords up
			}
			r.apply(false, "templates/all.yaml", meanwhile)
			r.apply(false, "templates/all.yaml", meanwhile)
			if back := r.apply(false, "templates/all.yaml", db+"\n---\n"+app); !maps.Equal(back, first) {
				t.Errorf("%s, adopted %v: %v came back as %v", name, adopted, first, back)
			}
		}
	}
}

func TestTwoCopiesOfASubchartAlwaysRenderAlike(t *testing.T) {
	var files []string
	for _, folder := range []string{"a", "b", "c", "d"} {
		files = append(files,
			"charts/"+folder+"/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}",
			"charts/"+folder+"/templates/s.yaml", secretWith("stringData: {from: "+folder+"}"))
	}
	first := newRelease(t).apply(false, files...)
	for range 8 {
		if again := newRelease(t).apply(false, files...); !maps.Equal(again, first) {
			t.Fatalf("got %v, and then %v", first, again)
		}
	}
}

// With no earlier objects to go by, only the slots' names lead to the stored draws.
func TestStoredDrawsAreFound(t *testing.T) {
	var stored struct {
		Template string
		Memory   json.RawMessage
		Data     map[string]string
	}
	if err := json.Unmarshal(expect.Must(os.ReadFile("../../testdata/formats/v2/draws.json")), &stored); err != nil {
		t.Fatal(err)
	}
	r := newRelease(t)
	r.memory, r.now = string(stored.Memory), time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	if got := r.apply(false, "templates/all.yaml", stored.Template); len(got) == 0 || !maps.Equal(got, stored.Data) {
		t.Errorf("got %v, want %v", got, stored.Data)
	}
}
