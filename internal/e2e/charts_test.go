package e2e

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
)

// serveCharts serves a folder over TLS to the user ann with the password sesame, and writes its CA to ca.crt.
func serveCharts(ts *testscript.TestScript, args []string) {
	files := http.FileServer(http.Dir(ts.MkAbs(args[1])))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		files.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Check(os.WriteFile(ts.MkAbs("ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	ts.Setenv(args[0], server.URL)
}

// serveHub answers any search for charts with a file, and appends each query to hub.log.
func serveHub(ts *testscript.TestScript, args []string) {
	answer, logFile := ts.MkAbs(args[0]), ts.MkAbs("hub.log")
	var queries []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queries = append(queries, r.URL.String()+"\n"...)
		_ = os.WriteFile(logFile, queries, 0o600) // the script looks for it
		http.ServeFile(w, r, answer)
	}))
	ts.Defer(server.Close)
	ts.Setenv("KPKG_HUB_URL", server.URL)
}

// TestRendersAsHelm gives real Helm and kpkg each of the test charts in Helm's module. Both must refuse it, or give the same objects.
func TestRendersAsHelm(t *testing.T) {
	kpkg := newSuite(t).kpkg
	helm, err := pinned("helm")
	noError(t, err)
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "helm.sh/helm/v4").Output()
	noError(t, err)
	testdata := filepath.Join(strings.TrimSpace(string(module)), "pkg", "cmd", "testdata")
	charts, err := filepath.Glob(filepath.Join(testdata, "testcharts", "*"))
	noError(t, err)

	at := func(name string) string { return filepath.Join(testdata, "testcharts", name) }
	cases := [][]string{
		{at("subchart"), "--set", "service.name=apache,service.externalPort=1000000,subcharta.enabled=false", "--api-versions", "helm.k8s.io/test"},
		{at("subchart"), "--set-string", "service.externalPort=007", "--set-json", `service.name="json"`, "--set", "service.name=set"},
		{at("subchart"), "-f", at("subchart/extra_values.yaml"), "--set", "configmap.enabled=true,subchartb.enabled=true,tags.front-end=false"},
		{at("subchart"), "--set-file", "service.name=" + at("signtest/.helmignore"), "--set", "service.type=null"},
		{at("alpine"), "-f", at("alpine/extra_values.yaml") + "," + at("alpine/more_values.yaml")},
		{at("chart-with-schema"), "-f", at("chart-with-schema/extra-values.yaml")},
		{at("chart-with-schema-and-subchart"), "--set", "lastname=doe,subchart-with-schema.age=25"},
	}
	for _, chart := range charts {
		// kpkg builds a folder's missing dependencies, which Helm leaves to another command.
		if !strings.HasSuffix(chart, ".prov") && !slices.Contains([]string{"chart-missing-deps", "issue1979"}, filepath.Base(chart)) {
			cases = append(cases, []string{chart})
		}
	}
	home, compared := t.TempDir(), 0
	run := func(program string, args ...string) ([]byte, string, error) {
		var stderr bytes.Buffer
		command := exec.Command(program, append(args, "-n", "web", "--kube-version", "1.34.0")...)
		command.Env, command.Stderr = []string{"HOME=" + home, "KPKG_HOME=" + home}, &stderr
		out, err := command.Output()
		return out, stderr.String(), err
	}
	for _, args := range cases {
		theirs, theirMessage, theirErr := run(helm, append([]string{"template", "shop", "--include-crds", "--skip-tests"}, args...)...)
		ours, ourMessage, ourErr := run(kpkg, append([]string{"render", "--name", "shop"}, args...)...)
		want, areObjects := objectsIn(t, theirs)
		if theirErr != nil || !areObjects {
			if ourErr == nil {
				t.Errorf("%s: kpkg renders what Helm couldn't install: %s%s", args, theirMessage, theirs)
			}
			continue
		}
		if got, _ := objectsIn(t, ours); ourErr != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %s\nkpkg: %q\nHelm: %q", args, ourMessage, got, want)
		}
		compared += len(want)
	}
	if compared < 57 {
		t.Errorf("only %d objects were compared", compared)
	}
}

// objectsIn returns each object's JSON by its kind and name, less what `kpkg render` adds. It reports false if a document is no object.
func objectsIn(t *testing.T, text []byte) (map[string]string, bool) {
	objects := map[string]string{}
	for document := range strings.SplitSeq("\n"+strings.TrimSuffix(string(text), "\n"), "\n---") {
		encoded, err := yaml.YAMLToJSON([]byte(document + "\n"))
		if err == nil && string(encoded) == "null" {
			continue
		}
		obj, err := object.Decode(encoded)
		if err != nil || object.Normalise(obj, "") != nil {
			return nil, false
		}
		annotations := obj.GetAnnotations()
		maps.DeleteFunc(annotations, func(key, _ string) bool {
			return strings.Contains(key, "argoproj.io/") || strings.Contains(key, "fluxcd.io/")
		})
		obj.SetAnnotations(annotations)
		if len(annotations) == 0 {
			unstructured.RemoveNestedField(obj.Object, "metadata", "annotations")
		}
		encoded, err = json.Marshal(obj.Object)
		noError(t, err)
		objects[object.IDOf(obj).String()] = string(encoded)
	}
	return objects, true
}
