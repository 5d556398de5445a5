package pkgvalues

import (
	"slices"
	"testing"
)

func TestSecretsAmongAChartsArgumentsAreHidden(t *testing.T) {
	schema, err := ParseSchema([]byte(`{"properties":{"chart":{"type":"object","x-kpkg-chart-values":"app"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	hidden := schema.MarkedValues([]byte(`{"chart":{"extraArgs":["--tsig-secret=aGk=","--api-key","hunter22","--tsig-secret-alg=hmac-sha256",
		"--password=$(PASSWORD)","--use-token=true","--rotate-token","--port=53","--last-token"]}}`), nil)
	slices.Sort(hidden)
	if want := []string{"--tsig-secret=aGk=", "hunter22"}; !slices.Equal(hidden, want) {
		t.Errorf("the hidden values are %q, want %q", hidden, want)
	}
}
