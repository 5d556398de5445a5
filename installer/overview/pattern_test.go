package overview

import (
	"strings"
	"testing"
)

func TestPattern(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0123456789abcdef", 4)
	for _, c := range []struct{ pattern, matches, misses string }{
		{"nginx", "nginx nginx:1.25 docker.io/library/nginx:1 bitnami/nginx localhost:5000/nginx nginx@" + digest, "nginx-exporter my-nginx nginx/ingress"},
		{"NGINX:1.25", "nginx:1.25 nginx:1.25.3 nginx:1.25-alpine mirror.test/nginx:v1.25", "nginx nginx:1.250 nginx:1.2 caddy:1.25"},
		{"nginx:latest", "nginx nginx:latest", "nginx:1"},
		{"docker.io/library/nginx", "nginx library/nginx index.docker.io/nginx:1", "bitnami/nginx quay.io/nginx"},
		{"docker.io/nginx", "nginx:1", "quay.io/nginx"},
		{"library/nginx", "nginx", "bitnami/nginx"},
		{"*log4j*", "acme/log4j-demo:1 app:with-log4j log4j.test/app", "acme/log"},
		{"ghcr.io/acme/*", "ghcr.io/acme/a:1 ghcr.io/acme/a/b", "ghcr.io/other/a acme/a"},
		{"ghcr.io/acme", "ghcr.io/acme/a:1", "ghcr.io/acme2/a"},
		{"docker.io", "nginx bitnami/nginx", "ghcr.io/a"},
		{"reg.test:5000", "reg.test:5000/app:1", "reg.test/app:1"},
		{"reg.test:5000/app", "reg.test:5000/app:1", "reg.test/app:5000"},
		{"*:latest", "nginx a/b:latest", "nginx:1"},
		{"nginx:1.2?", "nginx:1.25", "nginx:1.3"},
		{"a.b", "a.b", "axb"},
		{digest, "a@" + digest + " a:1@" + digest, "a:1 a@sha256:ffff0123456789abcdef"},
		{"0123456789ab", "a@" + digest, "a:1"},
		{"nginx@" + digest, "renamed@" + digest, "nginx"},
	} {
		pattern, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for want, images := range map[bool]string{true: c.matches, false: c.misses} {
			for image := range strings.FieldsSeq(images) {
				if pattern.Matches(ImageUse{Image: image}) != want {
					t.Errorf("%s against %s: want %t", c.pattern, image, want)
				}
			}
		}
	}

	byDigest, _ := ParsePattern(digest)
	pulled, unpulled := ImageUse{Image: "a:1", Digests: []string{digest}}, ImageUse{Image: "a:1"}
	if !byDigest.Matches(pulled) || byDigest.Undecided(pulled) || !byDigest.Undecided(unpulled) {
		t.Error("a digest should match what a node has pulled, and leave open what none has")
	}
	byTag, _ := ParsePattern("a:1")
	if !byTag.Undecided(ImageUse{Image: "a@" + digest}) || byTag.Undecided(ImageUse{Image: "b@" + digest}) {
		t.Error("a tag should leave open just its own repository's images that have none")
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, text := range []string{"", " ", "a b", "nginx:", "nginx@", ":1", "oci://a/b", "sha256:12", "nginx|caddy", strings.Repeat("a", 2000)} {
		if _, err := ParsePattern(text); err == nil {
			t.Errorf("%.20q was taken", text)
		}
	}
}
