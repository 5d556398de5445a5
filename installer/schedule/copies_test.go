package schedule_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

func TestCopiesFollowWhatIsInstalled(t *testing.T) {
	ctx, client := t.Context(), installertest.NewCluster()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cronJob, err := object.Decode([]byte(`{"apiVersion":"batch/v1","kind":"CronJob","metadata":{"name":"nightly","namespace":"prod","labels":{"kpkg.dev/backup-schedule":"true"},` +
		`"annotations":{"kpkg.dev/backs-up":"gone,shop,caddy"}}}`))
	must(err)
	_, err = client.Apply(ctx, object.CronJobs, cronJob, cluster.WriteOptions{})
	must(err)
	archive := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(archive) // it never fails
	installed := func(name, repository string) state.Summary {
		return state.Summary{Name: name, Revision: 1, Release: state.Release{Digest: name, Origin: registry.Origin{Repository: repository}}}
	}
	summaries := []state.Summary{installed("gone", ""), installed("shop", ""), installed("caddy", "base"), installed("db", ""), installed("blog", "")}
	summaries[1].Relations.Uses = map[string]state.Key{"sql": summaries[3].Key()}
	var images map[string]string
	keeper := schedule.Keeper{
		Client: client, Namespace: "prod",
		Installed: func(context.Context) ([]state.Summary, error) { return summaries, nil },
		CopyOf: func(_ context.Context, key state.Key) (schedule.Copy, error) {
			if key.Name == "gone" {
				return schedule.Copy{}, errors.New("no such folder")
			}
			return schedule.Copy{Archive: archive, ImageMap: images}, nil
		},
	}
	read := func(digest string) *schedule.Copy {
		copied, err := schedule.ReadCopy(ctx, client, "prod", "nightly", registry.Origin{}, digest)
		must(err)
		return copied
	}

	writes := 0
	client.Intercept = func(_ context.Context, _ installertest.Write, do func() error) error {
		if writes++; writes == 2 {
			return errors.New("cut off")
		}
		return do()
	}
	if keeper.Update(ctx) == nil || read("shop") != nil {
		t.Error("a copy that was cut short passes for whole")
	}
	if err := keeper.Update(ctx); err == nil || !strings.Contains(err.Error(), "gone: no such folder") {
		t.Errorf("the error is %v", err)
	}
	if copied := read("shop"); copied == nil || !bytes.Equal(copied.Archive, archive) || read("db") == nil || read("blog") != nil || len(client.Objects()) != 7 {
		t.Error("there must be three pieces each of shop and its provider, and no others")
	}

	summaries, writes = summaries[1:], 10
	must(keeper.Update(ctx))
	if writes != 10 {
		t.Errorf("with nothing new, it made %d writes", writes-10)
	}
	images, keeper.Renewed = map[string]string{"shop": "mirror/shop"}, []state.Key{summaries[0].Key()}
	must(keeper.Update(ctx))
	if got := read("shop").ImageMap["shop"]; got != "mirror/shop" {
		t.Errorf("after a new revision, the image is %q", got)
	}
	summaries = nil
	must(keeper.Update(ctx))
	if left := client.Objects(); len(left) != 1 {
		t.Errorf("%d objects are left beside the CronJob", len(left)-1)
	}
}
