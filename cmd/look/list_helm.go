package look

import (
	"context"
	"strconv"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/installer/helm"
)

// listHelm shows the Helm releases that no instance has taken over, as that removes Helm's records.
func listHelm(ctx context.Context, a *cli.App, t *cli.Target, namespace string, output format.Output) error {
	releases, err := helm.List(ctx, t.Cluster, namespace)
	switch {
	case err != nil:
		return err
	case output != "":
		return format.Emit(a.Out, output, append([]*helm.Revision{}, releases...))
	case len(releases) == 0:
		a.Err.Line("No Helm release is left to adopt.")
		return nil
	}
	rows := make([][]string, len(releases))
	for i, r := range releases {
		rows[i] = []string{r.Name, r.Namespace, r.Chart.Name, r.Chart.Version, strconv.Itoa(r.Number), r.Status}
	}
	a.Out.Table("", []string{"NAME", "NAMESPACE", "CHART", "VERSION", "REV", "STATUS"}, rows)
	a.Err.Line("To take one over: kpkg install CHART --name NAME -n NAMESPACE --adopt")
	return nil
}
