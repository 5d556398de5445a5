// Dist builds kpkg for each platform, and writes the release archives, container images, a krew manifest
// and their checksums. `make dist` runs it from the top of the module, once the base repository is built.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	outputDir     = "dist"
	checksumsFile = "SHA256SUMS"
	noticesFile   = "THIRD-PARTY-NOTICES.txt"
)

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func (p platform) executable(name string) string {
	if p.os == "windows" {
		return name + ".exe"
	}
	return name
}

// goTool runs go for the platform, without the user's settings that would change its output.
func (p platform) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false",
		"GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=,", "GOFIPS140=off", "GOWORK=off")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s for %s: %w", args[0], p, err)
	}
	return out, nil
}

func parsePlatforms(list string) ([]platform, error) {
	var platforms []platform
	for _, name := range strings.Fields(list) {
		p := platform{runtime.GOOS, runtime.GOARCH}
		if name != "host" {
			p.os, p.arch, _ = strings.Cut(name, "/")
		}
		if p.os == "" || p.arch == "" {
			return nil, fmt.Errorf("%q in PLATFORMS is not a platform: write it as in linux/amd64, or as host", name)
		}
		if !slices.Contains(platforms, p) {
			platforms = append(platforms, p)
		}
	}
	if len(platforms) == 0 {
		return nil, errors.New("PLATFORMS is empty: name one such as linux/amd64, or host")
	}
	return platforms, nil
}

type release struct {
	version, ldflags, url string
	// plugins are the other names by which the binary answers.
	plugins []string
	// sums has the SHA-256 of each file written.
	sums map[string]string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	r := release{sums: map[string]string{}}
	flag.StringVar(&r.version, "version", "", "the version in file names and in the krew manifest")
	flag.StringVar(&r.ldflags, "ldflags", "", "flags for the linker")
	flag.StringVar(&r.url, "url", "", "the address of the folder from which krew will download")
	plugins := flag.String("plugins", "", "the binary's other names, with spaces")
	platforms := flag.String("platforms", "host", "OS/ARCH or host, with spaces")
	flag.Parse()
	r.plugins = strings.Fields(*plugins)
	if err := r.make(*platforms); err != nil {
		log.Fatal(err)
	}
}

func (r *release) make(platformList string) error {
	platforms, err := parsePlatforms(platformList)
	if err != nil {
		return err
	}
	if !regexp.MustCompile(`^\w[\w.+-]{0,127}$`).MatchString(r.version) {
		return fmt.Errorf("VERSION %q can't be part of a file's name and an image's tag: write it as in v1.2.3", r.version)
	}
	plugin, err := newKrewPlugin(r.version, r.url)
	if err != nil {
		return err
	}
	if err := removeEarlier(); err != nil {
		return err
	}
	for _, p := range platforms {
		log.Print("building for ", p)
		essentials, err := r.build(p)
		if err != nil {
			return err
		}
		if err := r.writeArchive(p, essentials); err != nil {
			return err
		}
		if p.os == "linux" {
			if err := r.writeImage(p, essentials); err != nil {
				return err
			}
		}
		// krew refuses an archive that has links, and makes the one that it needs.
		name := fmt.Sprintf("krew-kpkg_%s_%s_%s.tar.gz", r.version, p.os, p.arch)
		if err := r.pack(name, tarGz, essentials); err != nil {
			return err
		}
		plugin.add(p, name, r.sums[name])
	}
	manifest, err := plugin.encode()
	if err == nil {
		err = r.write(krewManifest, manifest)
	}
	if err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(r.sums)) {
		fmt.Fprintf(&sums, "%s  %s\n", r.sums[name], name)
	}
	return r.write(checksumsFile, sums.Bytes())
}

// removeEarlier deletes the files of an earlier release, and leaves others, such as that of `make image`.
func removeEarlier() error {
	if err := os.MkdirAll(outputDir, 0o755); err != nil {
		return err
	}
	files, err := os.ReadDir(outputDir)
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(strings.TrimPrefix(name, "krew-"), "kpkg_") || name == krewManifest || name == checksumsFile {
			err = errors.Join(err, os.Remove(filepath.Join(outputDir, name)))
		}
	}
	return err
}

// build returns the binary, and then the licences that must go with it.
func (r *release) build(p platform) ([]entry, error) {
	file := filepath.Join(outputDir, p.executable("kpkg"))
	if _, err := p.goTool("build", "-tags", "base", "-ldflags", r.ldflags, "-o", file, "./cmd/kpkg"); err != nil {
		return nil, err
	}
	binary, err := os.ReadFile(file)
	if err := errors.Join(err, os.Remove(file)); err != nil {
		return nil, err
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return nil, err
	}
	notices, err := noticesFor(p)
	return []entry{
		{name: p.executable("kpkg"), data: binary, executable: true},
		{name: "LICENSE", data: license},
		{name: noticesFile, data: notices},
	}, err
}

// writeArchive writes the archive that people download, which unpacks into a folder of its own name.
func (r *release) writeArchive(p platform, essentials []entry) error {
	entries := slices.Clone(essentials)
	for _, plugin := range r.plugins {
		entries = append(entries, entry{name: p.executable(plugin), data: essentials[0].data, executable: true, link: essentials[0].name})
	}
	pages, err := filepath.Glob("docs/*.md")
	if err != nil {
		return err
	}
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name: filepath.ToSlash(page), data: text})
	}
	folder := fmt.Sprintf("kpkg_%s_%s_%s", r.version, p.os, p.arch)
	for i := range entries {
		entries[i].name = folder + "/" + entries[i].name
	}
	if p.os == "windows" {
		return r.pack(folder+".zip", zipped, entries)
	}
	return r.pack(folder+".tar.gz", tarGz, entries)
}

func (r *release) pack(name string, format func([]entry) ([]byte, error), entries []entry) error {
	data, err := format(entries)
	if err != nil {
		return fmt.Errorf("packing %s: %w", name, err)
	}
	return r.write(name, data)
}

func (r *release) write(name string, data []byte) error {
	r.sums[name] = fmt.Sprintf("%x", sha256.Sum256(data))
	fmt.Println(filepath.Join(outputDir, name))
	return os.WriteFile(filepath.Join(outputDir, name), data, 0o644)
}
