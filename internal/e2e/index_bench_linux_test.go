package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/testcluster"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

const indexPackages, indexVersions, familySize = 2000, 50, 50

// largeIndex has families of packages, in which each requires up to three later
// ones. One of those ranges rules out the newest versions.
func largeIndex() (entries []indexfile.Entry) {
	name := func(i int) string { return fmt.Sprintf("app-%04d", i) }
	for i := range indexPackages {
		for v := range indexVersions {
			m := pkgformat.Manifest{
				Name: name(i), Version: fmt.Sprintf("1.%d.0", v), Release: 1, Scope: pkgformat.ScopeNamespace, Runtime: pkgformat.RuntimeWASM,
				Summary: fmt.Sprintf("A service of family%02d, with a summary of the usual length", i/familySize),
				License: "Apache-2.0", Homepage: "https://example.com/" + name(i), Requires: map[string]string{},
			}
			for step, versions := range map[int]string{1: fmt.Sprintf(">=1.%d", v/2), 2: "^1", 7: fmt.Sprintf("<=1.%d", max(v-3, 0))} {
				if i%familySize+step < familySize {
					m.Requires[name(i+step)] = versions
				}
			}
			entries = append(entries, indexfile.Entry{Manifest: m, Digest: digest.FromString(m.Name + m.Version).String()})
		}
	}
	return entries
}

// BenchmarkIndex times whole processes on a signed index of 100,000 builds in the real registry.
// In fetch, the machine has the edition before, which lacks one build: `repo update` finds the
// new one, verifies its signature, downloads it, checks every entry, and replaces its copy.
// The other cases run with that copy.
func BenchmarkIndex(b *testing.B) {
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	address := registry.Scheme + testcluster.Find(b).Registry + "/bench-" + strings.ToLower(rand.Text()[:8])
	dir := b.TempDir()
	publicKey := filepath.Join(dir, "key.pub")
	key, err := cosign.GenerateKey()
	check(err)
	check(os.WriteFile(publicKey, key.Public().PEM(), 0o644))
	catalog := repoindex.NewCatalog(registry.NewClient(registry.Options{CacheDir: dir}), repoindex.Options{ConfigDir: dir, CacheDir: dir})
	entries := largeIndex()
	check(catalog.AddToIndex(b.Context(), address, entries[1:], &key))
	m := newMachine(b)
	m.run(b, timedCommand{command: "repo add large " + address + " --key " + publicKey, text: "2000 packages", times: 1})
	check(catalog.AddToIndex(b.Context(), address, entries[:1], &key))

	m.timeCommands(b, []timedCommand{
		{"fetch", "repo update large", "updated, 2000 packages", 1, true},
		{"search", "search family07", "app-", familySize, false},
		{"resolve", "info app-0350 --tree -o json", `"version"`, familySize, false},
	})
}

// BenchmarkChartIndex times whole processes on a classic repository whose index.yaml has 30 MB. Its fetch starts with nothing cached.
func BenchmarkChartIndex(b *testing.B) {
	var index bytes.Buffer
	index.WriteString("apiVersion: v1\nentries:\n")
	for i := range 300 {
		fmt.Fprintf(&index, "  app-%04d:\n", i)
		for v := range 160 {
			fmt.Fprintf(&index, chartEntry, i, v, i/familySize, digest.FromString(fmt.Sprint(i, v)).Encoded())
		}
	}
	if index.Len() < 30e6 {
		b.Fatalf("the index has only %d bytes", index.Len())
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(index.Bytes()) }))
	defer server.Close()
	newMachine(b).timeCommands(b, []timedCommand{
		{"fetch", "repo add large " + server.URL, "300 charts", 1, true},
		{"search", "search family03", "large/app-", familySize, false},
		{"version", "version", "kpkg ", 1, false},
	})
}

const chartEntry = `  - annotations:
      category: Infrastructure
      licenses: Apache-2.0
    apiVersion: v2
    appVersion: 7.%[2]d.0
    created: "2026-01-02T03:04:05.123456789Z"
    dependencies:
    - name: common
      repository: oci://registry.example.com/charts
      version: 2.x.x
    description: A service of family%02[3]d, with a description of the usual length for a chart.
    digest: %[4]s
    home: https://example.com
    keywords:
    - service
    - http
    maintainers:
    - name: Example
      url: https://example.com/charts
    name: app-%04[1]d
    urls:
    - app-%04[1]d-1.%[2]d.0.tgz
    version: 1.%[2]d.0
`

// timedCommand's output must have a text so many times. A cold one starts each run
// with the home as it was before any was timed, and the others with what it leaves.
type timedCommand struct {
	name, command, text string
	times               int
	cold                bool
}

// machine runs kpkg in a home of its own, under the program that measures it.
type machine struct{ measure, home string }

func newMachine(b *testing.B) machine {
	m := machine{filepath.Join(b.TempDir(), "measure"), b.TempDir()}
	if err := exec.Command("go", "build", "-o", m.measure, "./measure").Run(); err != nil {
		b.Fatal(err)
	}
	return m
}

func (m machine) run(b *testing.B, c timedCommand) (wall, cpu time.Duration, peakKiB int) {
	var said strings.Builder
	cmd := exec.Command(m.measure, append([]string{cmp.Or(os.Getenv("KPKG_TEST_BIN"), "../../bin/kpkg")}, strings.Fields(c.command)...)...)
	cmd.Env, cmd.Stderr = []string{"KPKG_HOME=" + m.home, "HOME=" + m.home}, &said
	figures, err := cmd.Output()
	if err == nil {
		_, err = fmt.Sscan(string(figures), &wall, &cpu, &peakKiB)
	}
	if got := strings.Count(said.String(), c.text); err != nil || got != c.times {
		b.Fatalf("kpkg %s said %q %d times, want %d: %v\n%s", c.command, c.text, got, c.times, err, &said)
	}
	return wall, cpu, peakKiB
}

func (m machine) timeCommands(b *testing.B, commands []timedCommand) {
	start := b.TempDir()
	if err := os.CopyFS(start, os.DirFS(m.home)); err != nil {
		b.Fatal(err)
	}
	m.run(b, commands[0])
	for _, c := range commands {
		b.Run(c.name, func(b *testing.B) {
			var wall, cpu time.Duration
			var peakKiB int
			for b.Loop() {
				if c.cold {
					if err := errors.Join(os.RemoveAll(m.home), os.CopyFS(m.home, os.DirFS(start))); err != nil {
						b.Fatal(err)
					}
				}
				w, u, peak := m.run(b, c)
				wall, cpu, peakKiB = wall+w, cpu+u, max(peakKiB, peak)
			}
			b.ReportMetric(0, "ns/op") // it would include measure's own start
			b.ReportMetric(wall.Seconds()/float64(b.N), "wall-s")
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s")
			b.ReportMetric(float64(peakKiB)*1024/1e6, "peak-MB")
		})
	}
}
