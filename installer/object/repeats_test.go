package object

import (
	"encoding/json"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func TestRepeatedVariablesKeepTheirEffect(t *testing.T) {
	for given, want := range map[string]string{
		"A=1 B=2":               "A=1 B=2",
		"A=1 B=2 A=3 C=$(A)":    "B=2 A=3 C=$(A)",
		"A=1 B=$$(A) A=3":       "B=$$(A) A=3",
		"A=1 B=$(A) A=3":        "KPKG_HIDDEN_0_A=1 B=$(KPKG_HIDDEN_0_A) A=3",
		"A=1 A=$(A):2 A=$(A):3": "KPKG_HIDDEN_0_A=1 KPKG_HIDDEN_1_A=$(KPKG_HIDDEN_0_A):2 A=$(KPKG_HIDDEN_1_A):3",
	} {
		var env []map[string]string
		for _, pair := range strings.Fields(given) {
			name, value, _ := strings.Cut(pair, "=")
			env = append(env, map[string]string{"name": name, "value": value})
		}
		pod := expect.Must(Decode([]byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"name":"main",` +
			`"ports":[{"containerPort":80},{"containerPort":80},{"containerPort":81}],"env":` + string(expect.Must(json.Marshal(env))) + `}]}}`)))
		if err := Normalise(pod, "shop"); err != nil {
			t.Fatal(err)
		}
		container := expect.Must(PodTemplate(pod)).Spec.Containers[0]
		var got []string
		for _, variable := range container.Env {
			got = append(got, variable.Name+"="+variable.Value)
		}
		if strings.Join(got, " ") != want || len(container.Ports) != 2 {
			t.Errorf("%s became %s, with the ports %v", given, got, container.Ports)
		}
	}
}
