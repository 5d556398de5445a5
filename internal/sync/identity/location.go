package identity

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/state"
)

// maxLocalRemotes bounds a chain of clones of clones, which may be a cycle.
const maxLocalRemotes = 8

// Site is where a file lies on this machine.
type Site struct {
	state.Location
	// workTree is the root of the Git work tree. It is empty outside one.
	workTree string
	// legacyID is the ID that a kpkg which recorded no locations made for a file at this path.
	legacyID string
}

// NewID is the ID for a lock that is made here.
func (s Site) NewID() string { return digest(s.Checkout, s.Repository) }

func digest(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

// fetchedMark starts the checkout of a file that was fetched from a source.
const fetchedMark = "source-"

func isFetched(l state.Location) bool { return strings.HasPrefix(l.Checkout, fetchedMark) }

// InCheckout returns where a fetched file lies. It is the same file as in any clone,
// and is in the same checkout whichever machine or pod fetches that reference.
func InCheckout(checkout *source.Checkout) Site {
	address := checkout.Address
	location := state.Location{
		Path: address.File(), Checkout: fetchedMark + digest(address.URL, address.Ref, address.File()),
		Repository: digest(source.RepositoryName(address.URL)), HasRemote: true,
	}
	return Site{Location: location, workTree: checkout.Root, legacyID: location.Checkout}
}

// Locate finds where a file lies. It reads Git's files itself, as CI images often lack the program.
func Locate(file string) (Site, error) {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return Site{}, err
	}
	host, _ := os.Hostname() // the path alone will do
	// Only the folder's links are followed: links to one file from two folders have two locks.
	resolved := filepath.Join(realPath(filepath.Dir(absolute)), filepath.Base(absolute))
	s := Site{legacyID: digest(host, absolute)}
	s.Path, s.Checkout = filepath.ToSlash(resolved), digest("checkout", host, resolved)
	for dir := filepath.Dir(resolved); ; dir = filepath.Dir(dir) {
		if gitDir, found := gitDirOf(dir); found {
			relative, err := filepath.Rel(dir, resolved)
			s.workTree, s.Path = dir, filepath.ToSlash(relative)
			s.Repository, s.HasRemote = digest(upstreamOf(gitDir)), remoteOf(gitDir) != ""
			return s, err
		}
		if dir == filepath.Dir(dir) {
			return s, nil
		}
	}
}

// hasOtherFileAt reports whether a recorded location, taken as one on this machine and in this work tree, holds another file.
func (s Site) hasOtherFileAt(other state.Location) bool {
	path := filepath.FromSlash(other.Path)
	switch {
	case other.Path == "" || other.Path == s.Path:
		return false
	case strings.HasPrefix(filepath.ToSlash(path), "//"):
		return false // a record must not make Windows contact a server
	case other.InGit() && !s.InGit():
		return false
	case other.InGit():
		path = filepath.Join(s.workTree, path)
	}
	_, err := os.Lstat(path)
	return err == nil
}

// hasTwin reports whether another folder of the work tree has a file of this one's name, and a lock with an ID.
func (s Site) hasTwin(lockID string, lockIDOf func(path string) string) bool {
	found := false
	own := filepath.Join(s.workTree, filepath.FromSlash(s.Path))
	// A folder that can't be read is passed over.
	_ = filepath.WalkDir(s.workTree, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.Name() == filepath.Base(own) && path != own:
			if lockIDOf(path) == lockID {
				found = true
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}

func realPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return resolved
}

func pathFrom(dir, path string) string {
	if filepath.IsAbs(path) {
		return realPath(path)
	}
	return realPath(filepath.Join(dir, path))
}

// gitDirOf returns the folder with the configuration of the work tree whose root is dir.
func gitDirOf(dir string) (string, bool) {
	gitDir := filepath.Join(dir, ".git")
	if _, err := os.Stat(gitDir); err != nil {
		return "", false
	}
	// In a submodule or a linked work tree it is a file that points there.
	if pointer, err := os.ReadFile(gitDir); err == nil {
		gitDir = pathFrom(dir, strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:")))
	}
	if common, err := os.ReadFile(filepath.Join(gitDir, "commondir")); err == nil {
		gitDir = pathFrom(gitDir, strings.TrimSpace(string(common)))
	}
	return realPath(gitDir), true
}

var (
	remoteSection = regexp.MustCompile(`^\[remote "(.*)"\]`)
	remoteURL     = regexp.MustCompile(`^url\s*=\s*"?([^"]+)`)
)

// remoteOf returns the URL of the remote origin, or else of the first remote. It is empty if there is none.
func remoteOf(gitDir string) string {
	config, _ := os.ReadFile(filepath.Join(gitDir, "config")) // then it has none
	var remote, first string
	for line := range strings.Lines(string(config)) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			remote = ""
		}
		if section := remoteSection.FindStringSubmatch(line); section != nil {
			remote = section[1]
		}
		if url := remoteURL.FindStringSubmatch(line); url != nil && remote != "" {
			if remote == "origin" {
				return url[1]
			}
			first = cmp.Or(first, url[1])
		}
	}
	return first
}

// upstreamOf names the repository that a clone goes back to: by the end of its URL, or by its folder if it is local.
func upstreamOf(gitDir string) string {
	for range maxLocalRemotes {
		url := remoteOf(gitDir)
		if url == "" {
			break
		}
		local := strings.TrimPrefix(url, "file://")
		if strings.Contains(local, ":") && !filepath.IsAbs(local) {
			return source.RepositoryName(url)
		}
		gitDir = pathFrom(strings.TrimSuffix(gitDir, ".git"), local)
		if inner, found := gitDirOf(gitDir); found {
			gitDir = inner
		}
	}
	return gitDir
}
