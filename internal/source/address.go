// Package source fetches a tree of files from a Git repository or an OCI artifact, for a sync to read. It is not for import.
package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// DefaultFile is the name of a file of desired state, unless another is given.
const DefaultFile = "packages.yaml"

const (
	gitPrefix = "git+"
	ociPrefix = "oci://"
	// filesPrefix keeps a path in an artifact from being taken for a package in a registry.
	filesPrefix = "files+"
	gitForm     = "git+https://HOST/REPO or git+ssh://USER@HOST/REPO, with an optional #REF or #REF:PATH"
)

// Address names a file in a Git repository or in an OCI artifact.
type Address struct {
	// URL is the repository's, with no password. That of an artifact starts with oci://.
	URL string
	// Ref is a branch, a tag, a commit or a digest. Empty means the default branch.
	Ref string
	// Revision, if set, is the commit or the digest that is fetched, wherever Ref has moved. Ref then only says which line of work that is.
	Revision string
	// Path starts at the root, and has forward slashes. It may be a folder's, or ".".
	Path string

	// login is what the URL held.
	login *url.Userinfo
}

var (
	scpLike = regexp.MustCompile(`^(\w[-.\w]*@)?\w[-.\w]*:[^\s]+$`)
	// repositoryURL matches what people paste, without git+ before it.
	repositoryURL = regexp.MustCompile(`^(https?://|ssh://|git://|git@[-.\w]+:)`)
	ociReference  = regexp.MustCompile(`^(oci://[^/@\s]+/[^:@\s]+?)/*(?::(\w[-.\w]*))?(?:@(sha256:[0-9a-f]{64}))?$`)
	pinnedRef     = regexp.MustCompile(`^(.*)@([0-9a-f]{40})$`)
	commitID      = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// IsAddress reports whether an argument is meant for [Parse], and is no path.
func IsAddress(arg string) bool {
	return strings.HasPrefix(arg, gitPrefix) || strings.HasPrefix(arg, ociPrefix) || repositoryURL.MatchString(arg)
}

// Parse reads git+URL[#REF[@COMMIT][:PATH]] or oci://HOST/NAME[:TAG][@DIGEST][#PATH]. No error quotes a URL, which may hold a password.
func Parse(arg string) (Address, error) {
	location, fragment, _ := strings.Cut(arg, "#")
	var a Address
	var err error
	switch {
	case strings.HasPrefix(location, ociPrefix):
		a, err = parseOCI(location)
		a.Path = strings.TrimPrefix(fragment, ":")
	case strings.HasPrefix(location, gitPrefix):
		a, err = parseGit(strings.TrimPrefix(location, gitPrefix))
		a.Ref, a.Path, _ = strings.Cut(fragment, ":")
		if pinned := pinnedRef.FindStringSubmatch(a.Ref); pinned != nil {
			a.Ref, a.Revision = pinned[1], pinned[2]
		}
		if err == nil && a.Ref != "" && plumbing.NewBranchReferenceName(a.Ref).Validate() != nil {
			err = fmt.Errorf("%.60q is not the name of a branch, a tag or a commit", a.Ref)
		}
	default:
		err = fmt.Errorf("write the address of a Git repository as %s", gitForm)
	}
	a.Path = path.Clean(strings.TrimLeft(a.Path, "/"))
	if err == nil && !fs.ValidPath(a.Path) {
		err = fmt.Errorf("the path %.60q leads out of the source: write it from the root, as in clusters/prod/packages.yaml", a.Path)
	}
	return a, err
}

func parseOCI(location string) (Address, error) {
	parts := ociReference.FindStringSubmatch(location)
	if parts == nil {
		return Address{}, fmt.Errorf("write the address of an artifact as %sHOST/NAME:TAG or with @sha256:DIGEST, and an optional #PATH", ociPrefix)
	}
	if parts[2] != "" {
		return Address{URL: parts[1], Ref: parts[2], Revision: parts[3]}, nil
	}
	return Address{URL: parts[1], Ref: cmp.Or(parts[3], "latest")}, nil
}

func parseGit(location string) (Address, error) {
	if !strings.Contains(location, "://") && scpLike.MatchString(location) {
		return Address{URL: location}, nil
	}
	u, err := url.Parse(strings.TrimRight(location, "/"))
	if err != nil || u.Host == "" || u.Path == "" || u.RawQuery != "" {
		return Address{}, fmt.Errorf("write the address of a Git repository as %s; for one on this machine, name the file", gitForm)
	}
	a := Address{}
	switch u.Scheme {
	case "https", "http":
		a.login, u.User = u.User, nil // a token may stand in the user's place
	case "ssh":
		if _, hasPassword := u.User.Password(); hasPassword {
			return Address{}, fmt.Errorf("kpkg logs in over SSH with a key, and not a password: see %s", sshKeyVariable)
		}
	default:
		return Address{}, fmt.Errorf("kpkg doesn't fetch over %.20s: write %s", u.Scheme, gitForm)
	}
	a.URL = u.String()
	return a, nil
}

// IsGit tells a repository from an artifact.
func (a Address) IsGit() bool { return !strings.HasPrefix(a.URL, ociPrefix) }

// Pinned returns the address held to one revision.
func (a Address) Pinned(revision string) Address {
	if a.Ref != revision {
		a.Revision = revision
	}
	return a
}

// target is what the server is asked for.
func (a Address) target() string { return cmp.Or(a.Revision, a.Ref) }

// String returns what [Parse] reads, with no password.
func (a Address) String() string {
	file := a.Path
	if file == "." {
		file = ""
	}
	ref := strings.TrimSuffix(a.Ref+"@"+a.Revision, "@")
	if a.IsGit() {
		return strings.TrimRight(gitPrefix+a.URL+"#"+ref+":"+file, "#:")
	}
	separator := ":"
	if strings.Contains(a.Ref, ":") {
		separator = "@"
	}
	return strings.TrimSuffix(a.URL+separator+ref+"#"+file, "#")
}

// Origin returns the address as a record notes it for a package that lies there.
func (a Address) Origin() string {
	if a.IsGit() {
		return a.String()
	}
	return filesPrefix + a.String()
}

// IsOrigin reports whether a text is meant for [ParseOrigin].
func IsOrigin(text string) bool {
	return strings.HasPrefix(text, gitPrefix) || strings.HasPrefix(text, filesPrefix)
}

// IsFixed reports whether the address names a commit or a digest, and so always the same files.
func (a Address) IsFixed() bool {
	return commitID.MatchString(a.target()) || strings.HasPrefix(a.target(), "sha256:")
}

// ParseOrigin reads what [Address.Origin] returns, and reports false for any other text.
func ParseOrigin(origin string) (Address, bool) {
	if !IsOrigin(origin) {
		return Address{}, false
	}
	a, err := Parse(strings.TrimPrefix(origin, filesPrefix))
	return a, err == nil
}

// File returns the path of the file that is meant. A folder stands for its packages.yaml.
func (a Address) File() string {
	if yamldoc.IsDocumentFile(a.Path) {
		return a.Path
	}
	return path.Join(a.Path, DefaultFile)
}

// RepositoryName returns a URL's owner and repository. The rest differs between SSH and HTTPS, and may hold a token.
func RepositoryName(url string) string {
	parts := strings.FieldsFunc(strings.ToLower(url), func(r rune) bool { return strings.ContainsRune("/:@", r) })
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "_git" }) // Azure DevOps has it over HTTPS only
	return strings.TrimSuffix(strings.Join(parts[max(0, len(parts)-2):], "/"), ".git")
}

// Short abbreviates a commit or a digest, as Git and Docker do.
func Short(revision string) string {
	if digest, isDigest := strings.CutPrefix(revision, "sha256:"); isDigest {
		return fmt.Sprintf("sha256:%.12s", digest)
	}
	return fmt.Sprintf("%.10s", revision)
}
