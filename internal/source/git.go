package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const maxSubjectBytes = 200

var abbreviatedCommit = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// gitRemote fetches one commit with no history, over Git's smart protocol.
type gitRemote struct {
	Fetcher
	address Address
	session transport.UploadPackSession
	refs    *packp.AdvRefs
	// want is what the reference points at: the commit, or a tag of it.
	want plumbing.Hash
}

func (r *gitRemote) close() {
	if r.session != nil {
		_ = r.session.Close() // only read
	}
}

func (r *gitRemote) resolve(ctx context.Context) (string, error) {
	err := r.connect(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return "", errors.New("the repository has no branch and no tag: push one")
	}
	if err != nil {
		return "", err
	}
	var commit plumbing.Hash
	r.want, commit, err = findRef(r.refs, r.address.target())
	return commit.String(), err
}

// findRef returns what a name points at, and the commit that this stands for.
func findRef(refs *packp.AdvRefs, name string) (target, commit plumbing.Hash, err error) {
	switch {
	case commitID.MatchString(name):
		return plumbing.NewHash(name), plumbing.NewHash(name), nil
	case (name == "" || name == "HEAD") && refs.Head != nil:
		return *refs.Head, *refs.Head, nil
	}
	matches := slices.DeleteFunc([]string{name, "refs/heads/" + name, "refs/tags/" + name}, func(full string) bool { return refs.References[full].IsZero() })
	switch len(matches) {
	case 0:
		return target, commit, unknownRef(refs, name)
	case 1:
		target = refs.References[matches[0]]
		if peeled, isTag := refs.Peeled[matches[0]]; isTag {
			return target, peeled, nil
		}
		return target, target, nil
	}
	// Whoever may push a tag must not be able to stand in for a protected branch.
	return target, commit, fmt.Errorf("%s is both a branch and a tag: write #refs/heads/%[1]s or #refs/tags/%[1]s", name)
}

func unknownRef(refs *packp.AdvRefs, name string) error {
	var known []string
	for _, full := range slices.Sorted(maps.Keys(refs.References)) {
		if ref := plumbing.ReferenceName(full); ref.IsBranch() || ref.IsTag() {
			known = append(known, ref.Short())
		}
	}
	advice := "it has " + message.Shorten(strings.Join(known, ", "), 200)
	switch near := message.Suggest(name, known); {
	case name == "":
		return fmt.Errorf("the repository has no default branch: name one after a #; %s", advice)
	case yamldoc.IsDocumentFile(name):
		advice = "for that file on the default branch, write #:" + name
	case abbreviatedCommit.MatchString(name):
		advice = "name a commit by all its 40 digits"
	case near != "":
		advice = "did you mean " + near + "?"
	}
	return fmt.Errorf("the repository has no branch or tag %s: %s", name, advice)
}

// request asks for the one commit. A server that gives out only its tips is asked for its branches' history, to find an older one.
func (r *gitRemote) request() (*packp.UploadPackRequest, error) {
	request := packp.NewUploadPackRequestFromCapabilities(r.refs.Capabilities)
	offers := r.refs.Capabilities.Supports
	request.Capabilities.Delete(capability.ThinPack)
	if offers(capability.NoProgress) {
		_ = request.Capabilities.Set(capability.NoProgress) // it takes no argument
	}
	isTip := slices.Contains(slices.Collect(maps.Values(r.refs.References)), r.want) || (r.refs.Head != nil && *r.refs.Head == r.want)
	if !isTip && !offers(capability.AllowReachableSHA1InWant) {
		for name, tip := range r.refs.References {
			if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
				request.Wants = append(request.Wants, tip)
			}
		}
		return request, nil
	}
	request.Wants = []plumbing.Hash{r.want}
	if !offers(capability.Shallow) {
		return request, nil
	}
	request.Depth = packp.DepthCommits(1)
	return request, request.Capabilities.Set(capability.Shallow)
}

func (r *gitRemote) download(ctx context.Context, revision string, to *treeWriter) (string, error) {
	objects, err := r.fetchObjects(ctx)
	if err != nil {
		return "", err
	}
	commit, err := object.GetCommit(objects, plumbing.NewHash(revision))
	if err != nil {
		return "", fmt.Errorf("no branch or tag of the repository has the commit %s: check it, and push it", revision)
	}
	tree, err := commit.Tree()
	if err != nil {
		return "", err
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	return message.Shorten(subject, maxSubjectBytes), writeTree(objects, tree, "", to)
}

func (r *gitRemote) fetchObjects(ctx context.Context) (*boundedStorage, error) {
	request, err := r.request()
	if err != nil {
		return nil, err
	}
	response, err := r.session.UploadPack(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("the server didn't send %s: %w", r.want, err)
	}
	defer func() { _ = response.Close() }() // only read
	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, response)
	}
	objects := &boundedStorage{Storage: memory.NewStorage()}
	return objects, packfile.UpdateObjectStorage(objects, &limitedReader{Reader: pack})
}

// boundedStorage refuses a small pack that unpacks to too much.
type boundedStorage struct {
	*memory.Storage
	bytes int64
}

func (s *boundedStorage) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	s.bytes += o.Size()
	if s.bytes > MaxBytes {
		return plumbing.ZeroHash, errTooLarge
	}
	return s.Storage.SetEncodedObject(o)
}

// writeTree writes a tree's entries, with prefix before their names. Folders count as files, so that nesting is bounded too.
func writeTree(objects *boundedStorage, tree *object.Tree, prefix string, to *treeWriter) error {
	for _, entry := range tree.Entries {
		name := prefix + entry.Name
		var err error
		switch entry.Mode {
		case filemode.Submodule:
			to.unusable[name] = "a submodule, which kpkg doesn't fetch"
		case filemode.Dir:
			var inner *object.Tree
			if _, err = to.admit(name); err == nil {
				inner, err = object.GetTree(objects, entry.Hash)
			}
			if err == nil {
				err = writeTree(objects, inner, name+"/", to)
			}
		default:
			err = writeBlob(objects, entry, name, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeBlob(objects *boundedStorage, entry object.TreeEntry, name string, to *treeWriter) error {
	blob, err := objects.EncodedObject(plumbing.BlobObject, entry.Hash)
	if err != nil {
		return fmt.Errorf("the server didn't send %s: %w", name, err)
	}
	content, err := blob.Reader()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }() // it is in memory
	if entry.Mode != filemode.Symlink {
		return to.file(name, content)
	}
	target, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return to.link(name, string(target))
}
