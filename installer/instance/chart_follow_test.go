package instance

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

func TestWhichHelmReleaseAProgramMayFollow(t *testing.T) {
	const takesValues, doesNot = `{"properties":{"chart":{"x-kpkg-chart-values":"app"}}}`, `{}`
	for _, test := range []struct{ schema, running, want string }{
		{takesValues, "v1.9.0", "upgrades the Helm release old from 1.9.0 to 1.10.0"},
		{takesValues, "v1.10.0", ""},
		{takesValues, "v1.11.0", "would take it back"},
		{doesNot, "v1.9.0", "with its chart first"},
		{doesNot, "v1.10.0", ""},
	} {
		schema, err := pkgvalues.ParseSchema([]byte(test.schema))
		if err != nil {
			t.Fatal(err)
		}
		release := &helm.Revision{}
		release.Name, release.Chart.Version, release.Chart.AppVersion = "old", test.running, test.running
		var said string
		err = (&Release{Schema: schema}).CheckFollowsHelm(release, pkgformat.ChartInfo{Version: "v1.10.0", AppVersion: "v1.10.0"}, nil, func(text string) { said = text })
		if err != nil {
			said = err.Error()
		}
		if (said == "") != (test.want == "") || !strings.Contains(said, test.want) {
			t.Errorf("%+v: got %q", test, said)
		}
	}
}
