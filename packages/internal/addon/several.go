package addon

import (
	"slices"

	"kpkg.dev/kpkg/sdk"
)

const ownerAnnotation = "kpkg.dev/owner"

// OtherCopy is [RefuseOtherCopy] for an add-on of which a cluster may run several. It passes over kpkg's own instances, and
// over all others if this one is adopting a copy, as that adds none. It returns the refusal apart, for the caller to add advice.
func OtherCopy(c *sdk.Context, own string, selectors ...string) (refusal, err error) {
	found, err := copies(c, selectors)
	if err != nil {
		return nil, err
	}
	var refusals []error
	for _, deployment := range found {
		refusal := refuse(c, own, deployment)
		if refusal == nil || deployment.Metadata.Annotations[ownerAnnotation] == "" {
			refusals = append(refusals, refusal)
		}
	}
	if len(refusals) == 0 || slices.Contains(refusals, nil) {
		return nil, nil
	}
	return refusals[0], nil
}
