package sync

import (
	"testing"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

func TestAddOnsArePinnedOnlyForACertificate(t *testing.T) {
	for _, test := range []struct {
		files []string
		want  bool
	}{
		{[]string{"host: a.example"}, false},
		{[]string{"tls: auto", "replicas: 2"}, true},
		{[]string{"tls: auto", "tls: 'off'"}, false},
		{[]string{"tls: auto", "tls: null"}, false},
		{[]string{"tls: {enabled: true}"}, false},
	} {
		var e entry
		for _, text := range test.files {
			edit, err := pkgvalues.FromFile("values.yaml", []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			e.values = append(e.values, edit)
		}
		optional := e.withHTTPSOptions([]pkgformat.Manifest{{Runtime: pkgformat.RuntimeWASM}})[0].Optional
		if (optional["cert-manager"] != "" && optional["ingress"] != "") != test.want {
			t.Errorf("with %q, the options are %v", test.files, optional)
		}
	}
}
