package caddy

import (
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestCheckFailsOnlyForCaddysOwnFaults(t *testing.T) {
	t.Chdir(newest)
	for _, c := range []struct {
		values       sdktest.Values
		status       int
		fails, warns bool
	}{
		{nil, 200, false, false},
		{nil, 404, true, false},
		{nil, 0, true, false},
		{sdktest.Values{"site": sdk.Files{"a.txt": []byte("a")}}, 404, false, true},
		{sdktest.Values{"siteClaim": "files"}, 403, false, true},
		{sdktest.Values{"siteClaim": "files"}, 500, true, false},
		{sdktest.Values{"proxy": "app:80"}, 502, false, true},
		{sdktest.Values{"replicas": 0}, 0, false, false},
	} {
		in := sdktest.New(t, sdk.Package[Config]{Install: install, Check: check})
		if err := in.Install(c.values); err != nil {
			t.Fatal(err)
		}
		in.HTTP = func(sdk.Request) sdktest.Output { return sdktest.Output{Code: c.status} }
		if err := in.Check(); (err != nil) != c.fails || (len(in.Last.Warnings) > 0) != c.warns {
			t.Errorf("%+v: error %v, warnings %q", c, err, in.Last.Warnings)
		}
	}
}
