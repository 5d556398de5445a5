package caddy

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
)

// newest is the folder of the newest version, with the manifest that sdktest reads.
const newest = "../../2.11.9"

func TestChunksJoinToTheSite(t *testing.T) {
	site := sdk.Files{"empty": {}, "big": bytes.Repeat([]byte{0, 255, 7}, chunkBytes)}
	for _, path := range []string{"a b/日本", ".x", "new\nline'\"", strings.Repeat("n", 99), strings.Repeat("n", 100), strings.Repeat("d/", 1999) + "f"} {
		site[path] = []byte(path)
	}
	archive, err := pack(site)
	if err != nil {
		t.Fatal(err)
	}
	var joined bytes.Buffer
	for _, chunk := range split("web", archive) {
		for _, data := range chunk.Object.BinaryData {
			joined.Write(data)
		}
	}
	got := sdk.Files{}
	for r := tar.NewReader(&joined); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			got[header.Name], err = io.ReadAll(r)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if !maps.EqualFunc(got, site, bytes.Equal) {
		t.Error("the files came back changed")
	}
	if split("web", []byte("a"))[0].Ref() == split("web", []byte("b"))[0].Ref() {
		t.Error("other content kept the chunk's name")
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	page := sdk.Files{"a": nil}
	for want, settings := range map[string]Settings{
		"site and siteClaim":        {Site: page, SiteClaim: "c"},
		"proxy and site ":           {Site: page, Proxy: "a:1"},
		"proxy and siteClaim":       {SiteClaim: "c", Proxy: "a:1"},
		"proxy and caddyfile":       {Caddyfile: ":8080", Proxy: "a:1"},
		"doesn't mention port 8080": {Caddyfile: ":80", Port: 8080},
		"site has no files":         {Site: sdk.Files{}},
		"the limit is 10 MiB":       {Site: sdk.Files{"a": make([]byte, maxSiteBytes+1)}},
		"must be relative":          {Site: sdk.Files{"../a": nil}},
		"longer than 255":           {Site: sdk.Files{strings.Repeat("n", 256): nil}},
		"both a file and a folder":  {Site: sdk.Files{"a": nil, "a/b": nil}},
	} {
		cfg := Config{Settings: settings}
		err := cfg.validate()
		if err == nil {
			_, err = pack(cfg.files())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestProxyIsOnlyAnAddress(t *testing.T) {
	for address, want := range map[string]bool{
		"app": true, "app.ns.svc:3000": true, "https://app.test/": true, "http://[::1]:80": true,
		"{$HOME}": false, "a{env.X}b:80": false, "a b": false, "a\nrespond b": false, "a#b": false, `a"b`: false,
		"app/path": false, "ftp://app": false, "app:0": false, "app:99999": false, ":80": false, "[a}b]": false,
	} {
		if isUpstream(address) != want {
			t.Errorf("isUpstream(%q) = %v", address, !want)
		}
	}
}

func TestProgramSize(t *testing.T) {
	program := filepath.Join(t.TempDir(), "caddy.wasm")
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, newest)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	info, err := os.Stat(program)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() > 4_000_000 {
		t.Errorf("the program has %d bytes, over 4,000,000", info.Size())
	}
}
