package caddy

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestTheArchiveAndTheCaddyfileHideAlike(t *testing.T) {
	visible := regexp.MustCompile(visiblePath)
	for path, hidden := range map[string]bool{
		"": false, "a": false, "a.b/c.d": false, "a/": false, "a\n.b": false, ".well-known/a": false, "a/.well-known/b": false,
		".env": true, "a/.env": true, ".git/config": true, "a/.b/c": true, "..data/a": true, "a\n/.b": true,
		".well-known/.a": true, ".a/.well-known/b": true, ".well-known.bak/a": true, ".well-know": true,
	} {
		if isHidden(path) != hidden || visible.MatchString("/"+path) == hidden {
			t.Errorf("%q: isHidden = %v, and the Caddyfile serves it: %v", path, isHidden(path), visible.MatchString("/"+path))
		}
	}
}

func TestHiddenFilesAreNamedAndNotShipped(t *testing.T) {
	t.Chdir(newest)
	site := sdk.Files{"index.html": {}, ".well-known/a": {}, ".env": {}, "a/.git/config": {}}
	if got := slices.Sorted(maps.Keys(Config{Settings: Settings{Site: site}}.files())); !slices.Equal(got, []string{".well-known/a", "index.html"}) {
		t.Errorf("the files are %q", got)
	}
	in := sdktest.New(t, sdk.Package[Config]{Install: install})
	if err := in.Install(sdktest.Values{"site": site}); err != nil {
		t.Fatal(err)
	}
	if warnings := in.Last.Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "not served: .env, a/.git/config.") {
		t.Errorf("the warnings are %q", warnings)
	}
}
