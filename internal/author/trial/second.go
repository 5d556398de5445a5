package trial

import (
	"context"
	"fmt"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// secondName is that of the instance that is planned beside the subject, and of its namespace.
const secondName = "kpkg-test-second"

// planSecond holds a package to severalInstances: a second instance's plan must have no problem, such as a cluster-wide name that the first has taken.
// It isn't carried out, since two instances with the same values would do each other's work.
func (t *Trial) planSecond(ctx context.Context) error {
	request := choose.InstallRequest{Spec: repoindex.Spec{Kind: repoindex.SpecName, Location: t.Subject.Name}, Package: t.Subject.Package, Name: secondName}
	p, err := t.Installer.Install(ctx, installed.Place{Namespace: t.Namespace}, []choose.InstallRequest{request}, t.Subject.Settings)
	if err == nil {
		err = p.Err()
	}
	if err != nil {
		return fmt.Errorf("a second instance can't be installed beside the first: %w\nMake every cluster-wide name from the instance's, or take severalInstances out of kpkg.yaml", err)
	}
	return nil
}
