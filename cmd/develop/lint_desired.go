package develop

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/sync/fault"
)

// lintDesired checks all the instances of a packages.yaml as one set. Each finding is at its entry.
func lintDesired(ctx context.Context, a *cli.App, files cli.FileFlags, allowNative []string) (*lintReport, error) {
	desired, err := a.OpenDesired(ctx, files, false, allowNative)
	if err != nil {
		return nil, err
	}
	report := &lintReport{Findings: []lintFinding{}, failure: "the file has faults"}
	for _, bad := range desired.Faults {
		report.addFault(links.Error, bad)
	}
	config := a.InstallerConfig(installer.Options{AllowNative: allowNative})
	for i, checked := range config.Renderer().CheckSet(ctx, desired.Members(render.PlainFacts(), nil)) {
		inst := desired.Instances[i]
		report.Unread += len(inst.Unread)
		for _, unread := range inst.Unread {
			a.Err.Line(terminal.Bold(inst.Name+": "), terminal.Yellow(fmt.Sprintf("not checked: %s (%s)", unread.Message, unread.Position)))
		}
		noteUnforeseen(a, inst.Name, checked.Unforeseen)
		if checked.Err != nil {
			report.addFault(links.Error, desired.Job.Fault(inst, checked.Err))
		}
		if checked.Doubt != nil {
			report.addFault(links.Warning, desired.Job.Fault(inst, checked.Doubt))
		}
		report.Objects += checked.Objects
		for _, finding := range checked.Findings {
			finding.From.File, finding.From.Line = inst.At.File, inst.At.Line
			report.addFinding(lintFinding{Package: inst.Package.Name, Instance: inst.Name, Finding: finding})
		}
	}
	slices.SortStableFunc(report.Findings, func(a, b lintFinding) int {
		return desired.Job.Compare(fault.Position{File: a.From.File, Line: a.From.Line}, fault.Position{File: b.From.File, Line: b.From.Line})
	})
	return report, context.Cause(ctx)
}

func (r *lintReport) addFault(severity links.Severity, bad fault.Fault) {
	finding := links.Finding{Severity: severity, From: links.End{File: bad.File, Line: bad.Line}, Message: bad.Message}
	r.addFinding(lintFinding{Instance: bad.Name, Finding: finding})
}
