package schedule

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

const (
	// copyLabel marks the Secrets that hold a copy's pieces. Its value is the CronJob's name.
	copyLabel = "kpkg.dev/package-for"
	pieceKey  = "piece"
	// headerKey is in the first piece only.
	headerKey = "header"
	// A Secret holds 1 MiB.
	pieceBytes = 900 << 10
	copyFormat = 1
	// maxCopyBytes bounds a package's archive, as the copy is in the cluster's database.
	maxCopyBytes = 32 << 20
)

// Copy is a package that is kept in the cluster for a schedule's Job, which has no folders, repositories or logins.
type Copy struct {
	Archive  []byte
	ImageMap map[string]string
}

// header has what may change while the package stays the same, so that one write renews it.
type header struct {
	Format   int               `json:"format"`
	ImageMap map[string]string `json:"imageMap,omitempty"`
}

// NeedsCopy reports whether the Job may be unable to get a release's package.
func NeedsCopy(release state.Release) bool {
	return release.Digest != "" && release.Origin.Repository != repoindex.Base
}

// copyName is that of the first piece, less its number.
func copyName(cronJob string, origin registry.Origin, digest string) string {
	return fmt.Sprintf("kpkg-package.%s.%.10x.", cronJob, sha256.Sum256([]byte(origin.String()+"@"+digest)))
}

// Keeper keeps the copies of one namespace.
type Keeper struct {
	Client    cluster.Client
	Namespace string
	// Installed lists the namespace's instances.
	Installed func(context.Context) ([]state.Summary, error)
	// CopyOf returns an instance's package.
	CopyOf func(context.Context, state.Key) (Copy, error)
	// Renewed lists the instances that have a new revision. Their images may have moved, though the package is the same.
	Renewed []state.Key
}

// Update gives each schedule the copies that it needs, and deletes its others. It goes on past a package that it can't copy.
func (k Keeper) Update(ctx context.Context) error {
	schedules, err := List(ctx, k.Client, k.Namespace)
	for _, s := range schedules {
		if s.cronJob.DeletionTimestamp == nil {
			err = errors.Join(err, k.update(ctx, s))
		}
	}
	return err
}

func (k Keeper) update(ctx context.Context, s Schedule) error {
	// In this order, a piece that another run has just written is seen only together with the instance that needs it.
	pieces, err := k.Client.ListMetadata(ctx, cluster.Query{Resource: object.Secrets, Namespace: k.Namespace, Labels: copyLabel + "=" + s.cronJob.Name})
	if err != nil {
		return err
	}
	summaries, err := k.Installed(ctx)
	if err != nil {
		return err
	}
	var needed, written []string
	var failures error
	for _, summary := range s.saves(summaries) {
		name := copyName(s.cronJob.Name, summary.Release.Origin, summary.Release.Digest)
		if !NeedsCopy(summary.Release) || slices.Contains(written, name) {
			continue
		}
		needed = append(needed, name)
		isWhole := slices.ContainsFunc(pieces, func(piece metav1.PartialObjectMetadata) bool {
			return piece.Name == name+"0" && metav1.IsControlledBy(&piece, &s.cronJob)
		})
		if isWhole && !slices.Contains(k.Renewed, summary.Key()) {
			continue
		}
		written = append(written, name)
		if err := k.write(ctx, s, name, summary.Key()); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", summary.Name, err))
		}
	}
	return errors.Join(failures, k.deleteOthers(ctx, pieces, needed))
}

// saves returns the installed instances that the schedule covers, and their providers.
func (s Schedule) saves(summaries []state.Summary) []state.Summary {
	var saved []state.Summary
	left := slices.DeleteFunc(slices.Clone(summaries), func(summary state.Summary) bool { return summary.Cluster || summary.Revision == 0 })
	isSaved := func(summary state.Summary) bool {
		return s.covers(summary.Key()) || slices.ContainsFunc(saved, func(dependent state.Summary) bool {
			return slices.Contains(dependent.Relations.Providers(), summary.Key())
		})
	}
	for i := slices.IndexFunc(left, isSaved); i >= 0; i = slices.IndexFunc(left, isSaved) {
		saved, left = append(saved, left[i]), slices.Delete(left, i, i+1)
	}
	return saved
}

// write ends with the first piece, so that a copy which has that one is whole. The pieces go with the CronJob.
func (k Keeper) write(ctx context.Context, s Schedule, name string, key state.Key) error {
	copied, err := k.CopyOf(ctx, key)
	if err != nil {
		return err
	}
	if len(copied.Archive) > maxCopyBytes {
		return fmt.Errorf("its package is over the limit of %d MiB, so the Job needs it in a registry that asks for no login", maxCopyBytes>>20)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(copied.Archive)
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	head, err := json.Marshal(header{copyFormat, copied.ImageMap})
	if err != nil {
		return err
	}
	owner := metav1.OwnerReference{APIVersion: "batch/v1", Kind: object.KindCronJob, Name: s.cronJob.Name, UID: s.cronJob.UID, Controller: new(true)}
	for i, piece := range slices.Backward(slices.Collect(slices.Chunk(packed.Bytes(), pieceBytes))) {
		data := map[string][]byte{pieceKey: piece}
		if i == 0 {
			data[headerKey] = head
		}
		secret, err := object.From(&corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.KindSecret},
			ObjectMeta: metav1.ObjectMeta{
				Name: name + strconv.Itoa(i), Namespace: k.Namespace, Labels: map[string]string{copyLabel: s.cronJob.Name}, OwnerReferences: []metav1.OwnerReference{owner},
			},
			Data: data,
		})
		if err == nil {
			_, err = k.Client.Apply(ctx, object.Secrets, secret, cluster.WriteOptions{Manager: "kpkg", Force: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteOthers relies on the order of a list, in which a copy's first piece comes before the rest.
func (k Keeper) deleteOthers(ctx context.Context, pieces []metav1.PartialObjectMetadata, needed []string) error {
	for _, piece := range pieces {
		if slices.ContainsFunc(needed, func(name string) bool { return strings.HasPrefix(piece.Name, name) }) {
			continue
		}
		live, err := object.From(&corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.KindSecret}, ObjectMeta: piece.ObjectMeta})
		if err == nil {
			err = k.Client.Delete(ctx, object.Secrets, live)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadCopy returns a CronJob's copy of a package, or nil if it has none.
func ReadCopy(ctx context.Context, reader cluster.Reader, namespace, cronJob string, origin registry.Origin, digest string) (*Copy, error) {
	name := copyName(cronJob, origin, digest)
	var head, packed []byte
	for i := 0; len(packed) <= 2*maxCopyBytes; i++ {
		piece, err := reader.Get(ctx, object.Secrets, namespace, name+strconv.Itoa(i))
		if err != nil || piece == nil && i == 0 {
			return nil, err
		}
		if piece == nil {
			break
		}
		data := object.Field[map[string][]byte](piece, "data")
		head, packed = append(head, data[headerKey]...), append(packed, data[pieceKey]...)
	}
	copied, err := unpack(head, packed)
	if err != nil {
		return nil, fmt.Errorf("the package's copy can't be read: %w\nDelete the Secret %s0, and run `kpkg reinstall %s -n %s`", err, name, cronJob, namespace)
	}
	return copied, nil
}

func unpack(head, packed []byte) (*Copy, error) {
	var found header
	if err := json.Unmarshal(head, &found); err != nil {
		return nil, err
	}
	if found.Format != copyFormat {
		return nil, fmt.Errorf("it has format %d, and the schedule's kpkg reads %d", found.Format, copyFormat)
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	unpacker.Multistream(false)
	archive, err := io.ReadAll(io.LimitReader(unpacker, maxCopyBytes+1))
	return &Copy{archive, found.ImageMap}, err
}
