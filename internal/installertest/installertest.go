package installertest

import (
	"cmp"
	"time"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/installed"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state/statetest"
)

// Namespace is where a [Site]'s instances go.
const Namespace = "test"

// Place is the place of a command in [Namespace].
var Place = installed.Place{Namespace: Namespace}

// Site is a cluster, a repository and the machine that kpkg runs on.
type Site struct {
	Cluster *Cluster
	Records *statetest.Memory
	Catalog *Catalog
	// CacheDir holds the files by which a run knows that another has died.
	CacheDir string
}

// NewSite returns an empty site that keeps its files in dir.
func NewSite(dir string) *Site {
	return &Site{Cluster: NewCluster(), Records: statetest.New(), Catalog: &Catalog{}, CacheDir: dir}
}

// Config returns the configuration for one command, which reports nothing.
func (s *Site) Config(options installer.Options) installer.Config {
	options.Timeout = cmp.Or(options.Timeout, time.Minute)
	return installer.Config{
		Cluster: s.Cluster, Records: s.Records, Catalog: s.Catalog, Runtime: s.Catalog, CacheDir: s.CacheDir,
		Report: func(event.Event) {}, Options: options,
	}
}

// Request asks for an instance of a package, in a range that may be empty.
func Request(name, pkg, versionRange string) choose.InstallRequest {
	return choose.InstallRequest{Name: name, Spec: repoindex.Spec{Kind: repoindex.SpecName, Location: pkg, Range: versionRange}}
}
