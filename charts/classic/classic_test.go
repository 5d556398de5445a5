package classic

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestThePasswordStaysWithItsServer(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_, _ = io.WriteString(w, "got "+password)
	}
	other := serve(t, echo)
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/charts/moved" {
			http.Redirect(w, r, other, http.StatusFound)
			return
		}
		echo(w, r)
	})
	for _, pass := range []bool{false, true} {
		client := expect.Must(NewClient(own+"/charts", Access{Username: "u", Password: "pw", PassCredentials: pass}, nil))
		for location, gets := range map[string]bool{"a.tgz": true, "moved": false, other + "/a.tgz": pass} {
			if said := string(expect.Must(client.Download(t.Context(), location, 99))); (said == "got pw") != gets {
				t.Errorf("with PassCredentials %v, %s %s", pass, location, said)
			}
		}
	}
	_, err := expect.Must(NewClient(own, Access{}, nil)).Download(t.Context(), "a?token=secret", 2)
	expect.Error(t, err, "/a is larger than the limit")
}

func TestIndex(t *testing.T) {
	const sum = "0123456789012345678901234567890123456789012345678901234567890123"
	downloads := 0
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == `"1"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		downloads++
		w.Header().Set("ETag", `"1"`)
		_, _ = io.WriteString(w, `apiVersion: v1
entries:
  app:
  - {version: v1.10, urls: [a.tgz], digest: `+sum+`}
  - {version: nonsense, urls: [b.tgz]}
  - {version: 2.0.0}
  - {version: 3.0.0, urls: ["oci://example.com/app:3.0.0"], digest: `+sum+`, description: [a, list]}
  - null
`)
	})
	client := expect.Must(NewClient(address, Access{}, nil))
	entries, stamp, changed, err := client.Index(t.Context(), Stamp{})
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Version+" "+entry.Digest)
	}
	if err != nil || !changed || !slices.Equal(got, []string{"1.10 sha256:" + sum, "3.0.0 "}) {
		t.Fatalf("got %q and %v", got, err)
	}
	if _, _, changed, err := client.Index(t.Context(), stamp); changed || err != nil || downloads != 1 {
		t.Errorf("the same index: changed %v, %d downloads, %v", changed, downloads, err)
	}
	_, err = ParseIndex([]byte("<html>Log in</html>"))
	expect.Error(t, err, "no apiVersion")
}

func TestHelmRepositories(t *testing.T) {
	file := filepath.Join(t.TempDir(), "repositories.yaml")
	t.Setenv("HELM_REPOSITORY_CONFIG", file)
	if known, err := HelmRepositories(); known != nil || err != nil {
		t.Errorf("with no file: %v, %v", known, err)
	}
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("repositories:\n- {name: A_b, url: 'https://u:pw@Example.com/x/', caFile: /ca, insecure_skip_tls_verify: true}\n- {name: s3, url: 's3://bucket'}\n")
	want := []Known{{"A_b", "https://example.com/x", Access{Username: "u", Password: "pw", CAFile: "/ca", SkipTLSVerify: true}}}
	if known, err := HelmRepositories(); err != nil || !slices.Equal(known, want) {
		t.Errorf("got %+v and %v", known, err)
	}
	write("repositories: [{password: {hunter2")
	if _, err := HelmRepositories(); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a bad file gave %v", err)
	}
}

func TestAnIndexOfTinyItemsIsNotParsed(t *testing.T) {
	_, err := ParseIndex([]byte("apiVersion: v1\nother: [" + strings.Repeat("a,", maxIndexMarks) + "]"))
	expect.Error(t, err, "than the limit")
}

func TestPartsReadAsTheWholeDoes(t *testing.T) {
	const head = "apiVersion: v1\nentries:\n"
	chart := func(name, more string) string {
		return "  " + name + ":\n  - version: 1.0.0\n    urls: [a.tgz]\n" + more
	}
	a, b := chart("a", ""), chart("b", "")
	for name, c := range map[string]struct {
		text    string
		inParts bool
		charts  int
	}{
		"as Helm writes it":    {head + a + b + "generated: today\n", true, 2},
		"comments and gaps":    {head + "# one\n" + a + "\n# two\n  # three\n" + b + chart(`"9"`, ""), true, 3},
		"apiVersion last":      {"---\nentries:\n" + a + b + "apiVersion: v1", true, 2},
		"a block of text":      {head + chart("a", "    description: |\n      b:\n\n      c:\n") + b, true, 2},
		"a mistyped field":     {head + chart("a", "    home: [x]\n") + b, true, 2},
		"a name in a string":   {head + chart("a", "    description: \"x\n"+b+"    y\"\n"), false, 1},
		"a string at the edge": {head + chart("a", "    description: 'x\ny: z'\n") + b, false, 2},
		"the key in a string":  {"apiVersion: v1\nnote: 'x\nentries:\n" + a + "'\n", false, 0},
		"a second document":    {"apiVersion: v1\n---\nentries:\n" + a, false, 0},
		"an alias":             {head + chart("a", "    home: &h x\n    description: *h\n") + b, false, 2},
		"an alias across":      {head + chart("a", "    home: &h x\n") + chart("b", "    home: *h\n"), false, 2},
		"JSON":                 {`{"apiVersion": "v1", "entries": {"a": [{"version": "1.0.0", "urls": ["a.tgz"]}]}}`, false, 1},
	} {
		whole := expect.Must(parseWhole([]byte(c.text)))
		got, inParts := parseInParts([]byte(c.text), 1)
		if inParts != c.inParts || len(whole) != c.charts {
			t.Errorf("%s: read in parts = %v, with %d charts; want %v and %d", name, inParts, len(whole), c.inParts, c.charts)
		}
		for _, entries := range [][]Entry{got, whole} {
			slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
		}
		if inParts && !reflect.DeepEqual(got, whole) {
			t.Errorf("%s: got %+v, want %+v", name, got, whole)
		}
	}
	if parts, after := cutCharts([]byte(a+b+"x: y"), 1); len(parts) != 2 || string(parts[1]) != b || string(after) != "x: y" {
		t.Errorf("cut into %q and %q", parts, after)
	}
}
