package rabbit

import (
	"cmp"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// The claim itself says whose files it has, which so outlasts a removal and a lost record.
const (
	seriesAnnotation       = "rabbitmq.kpkg.dev/series"
	upgradedFromAnnotation = "rabbitmq.kpkg.dev/upgraded-from"
)

// data describes the files on the instance's claim.
type data struct {
	series string
	// upgradedFrom is empty for files that no upgrade has converted.
	upgradedFrom string
}

func claimName(c *sdk.Context) string { return kube.Name(c.Name, "data") }

func (n node) claim() *kube.Claim {
	claim := kube.NewClaim(claimName(n.c), n.cfg.Storage).Class(n.cfg.StorageClass)
	claim.Object.Metadata.Annotations = map[string]string{seriesAnnotation: n.data.series}
	if n.data.upgradedFrom != "" {
		claim.Object.Metadata.Annotations[upgradedFromAnnotation] = n.data.upgradedFrom
	}
	return claim
}

// findData refuses files that the series can neither read nor upgrade. The pod looks at the files
// themselves, which covers a claim that says nothing.
func (s Series) findData(c *sdk.Context) (data, error) {
	claim, err := sdk.Get[k8s.PersistentVolumeClaim](c, claimName(c))
	if errors.Is(err, sdk.ErrNotFound) {
		return data{series: s.name}, nil
	}
	if err != nil {
		return data{}, err
	}
	unmarked := s.name
	if c.From != nil {
		unmarked = seriesOf(c.From.Version)
	}
	annotations := claim.Metadata.Annotations
	found := data{series: cmp.Or(annotations[seriesAnnotation], unmarked), upgradedFrom: annotations[upgradedFromAnnotation]}
	upgradable := s.previous != nil && found.series == s.previous.name
	if found.series != s.name && !upgradable {
		return found, unreadableError(c, found.series, s.name)
	}
	return found, nil
}

func unreadableError(c *sdk.Context, files, reader string) error {
	return fmt.Errorf("the files in the claim %s are RabbitMQ %s's, which %s can't read\nUse rabbitmq@%[2]s for them; or restore a backup that %[3]s made, in another namespace or after a purge",
		claimName(c), files, reader)
}
