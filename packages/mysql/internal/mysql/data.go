package mysql

import (
	"cmp"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// The claim's annotations tell a plan what the volume holds, also where the record is lost or lags behind. The
// pod goes by the volume itself. All but the first are patched in, so that applying the claim leaves them alone.
const (
	createdByAnnotation  = "mysql.kpkg.dev/created-by"
	upgradedToAnnotation = "mysql.kpkg.dev/upgraded-to"
	oldDataAnnotation    = "mysql.kpkg.dev/old-data"

	oldDataDeleted = "deleted"
)

// data is what the instance's claim says about itself.
type data struct {
	exists bool
	// upgradedTo is empty if the files are still those of createdBy.
	createdBy, upgradedTo Series
	// canGoBack says that the files from before the upgrade have not been deleted.
	canGoBack bool
}

func (d data) series() Series { return cmp.Or(d.upgradedTo, d.createdBy) }

func claimRef(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: kube.Name(c.Name, "data")}
}

func readData(c *sdk.Context) (data, error) {
	own := seriesOf(c.Version)
	claim, err := sdk.Get[k8s.PersistentVolumeClaim](c, claimRef(c).Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return data{createdBy: own}, nil
	}
	if err != nil {
		return data{}, err
	}
	marks := claim.Metadata.Annotations
	return data{
		exists: true, createdBy: cmp.Or(Series(marks[createdByAnnotation]), own),
		upgradedTo: Series(marks[upgradedToAnnotation]), canGoBack: marks[oldDataAnnotation] != oldDataDeleted,
	}, nil
}

func (in *instance) claim() *kube.Claim {
	claim := kube.NewClaim(claimRef(in.c).Name, in.cfg.Storage).Class(in.cfg.StorageClass)
	claim.Object.Metadata.Annotations = map[string]string{createdByAnnotation: string(in.data.createdBy)}
	return claim
}

// annotateClaim sets an annotation, or deletes it if the value is empty.
func annotateClaim(c *sdk.Context, annotation, value string) error {
	encoded := "null"
	if value != "" {
		encoded = fmt.Sprintf("%q", value)
	}
	return c.Patch(claimRef(c), sdk.PatchMerge, fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, annotation, encoded))
}

// acceptData refuses files that this series can't read, or could only by converting them with no way back.
func (in *instance) acceptData(upgrades bool) error {
	c, claim, held := in.c, claimRef(in.c).Name, in.data.series()
	var formerHost string
	wasInstalled := c.Exported().Get("host", &formerHost) == nil
	switch {
	case !in.data.exists && wasInstalled:
		return fmt.Errorf("the claim %s, which held the data, is gone\nPut it back; or run `kpkg remove %s --purge`, and then install afresh or restore a backup", claim, c.Name)
	case held > in.series && c.From != nil:
		return fmt.Errorf("the data in the claim %s is MySQL %s's, which %s can't read\nTo return to the rows from before an upgrade, find the last revision of %[3]s in `kpkg status %[4]s` and run `kpkg rollback %[4]s REVISION`",
			claim, held, in.series, c.Name)
	case held > in.series:
		return fmt.Errorf("the data in the claim %s is MySQL %s's, which %s can't read\nTo take it back, install mysql@%[2]s\nFor an empty MySQL %[3]s, install it under another --name",
			claim, held, in.series)
	case held < in.series && !upgrades:
		return fmt.Errorf("the data in the claim %s is MySQL %s's\nInstall mysql@%[2]s to take it back, and then run `kpkg upgrade %[3]s@%[4]s`\nFor an empty MySQL %[4]s, install it under another --name",
			claim, held, c.Name, in.series)
	}
	return nil
}

func deleteOldData(c *sdk.Context, _ config, args []string) error {
	if len(args) > 0 {
		return errors.New("delete-old-data takes no arguments")
	}
	data, err := readData(c)
	if err != nil {
		return err
	}
	if err := c.NoReturn("the copies of the data that upgrades and rollbacks have kept are deleted"); err != nil {
		return err
	}
	if data.upgradedTo != "" {
		c.Warn(fmt.Sprintf("%s can then no longer be rolled back to MySQL %s", c.Name, data.createdBy))
		if err := annotateClaim(c, oldDataAnnotation, oldDataDeleted); err != nil {
			return err
		}
	}
	return runTask(c, "", "delete-old-data")
}
