package find

import (
	"cmp"
	"context"
	"os"

	"kpkg.dev/kpkg/charts/hub"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
)

// hubVariable names another Artifact Hub than the public one.
const hubVariable = "KPKG_HUB_URL"

func searchHub(ctx context.Context, a *cli.App, text string, output format.Output) error {
	charts, total, err := hub.Search(ctx, cmp.Or(os.Getenv(hubVariable), hub.DefaultAddress), text)
	switch {
	case err != nil:
		return err
	case output != "":
		return format.Emit(a.Out, output, charts)
	case len(charts) == 0:
		a.Err.Line("Artifact Hub has no chart for that. Try fewer words.")
		return nil
	}
	rows := make([][]string, len(charts))
	for i, chart := range charts {
		publisher := "unverified"
		if chart.Official {
			publisher = "official"
		} else if chart.Verified {
			publisher = "verified"
		}
		rows[i] = []string{chart.Package, chart.Version, publisher, chart.Summary}
	}
	a.Out.Table("", []string{"PACKAGE", "VERSION", "PUBLISHER", "SUMMARY"}, rows)
	if total > len(charts) {
		a.Err.Line("These are the first ", len(charts), " of ", total, ". Add words to narrow them.")
	}
	return nil
}
