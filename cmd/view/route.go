package view

import (
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/plan"
)

func showRoutes(out *terminal.Screen, routes []hop.Route) {
	for _, route := range routes {
		versions := []string{route.From}
		for _, next := range route.Hops {
			if next.OneWay != "" {
				next.To += " (one-way)"
			}
			versions = append(versions, next.To)
		}
		out.Line(terminal.Bold("Route of "+route.Name+":"), " ", strings.Join(versions, " -> "))
		for _, next := range route.Hops {
			if len(next.Postponed) > 0 {
				out.Line("  ", next.To, " doesn't take these values, which wait: ", strings.Join(next.Postponed, ", "))
			}
		}
		for _, warning := range route.Warnings {
			out.Line(terminal.Yellow(terminal.Indented("  warning: ", out.Fit(len("  warning: "), warning))))
		}
	}
	if len(routes) > 0 {
		out.Line(out.Fit(0, "Each hop is planned and committed by itself, and a yes is for the whole route. This is the plan of the next hop."), "\n")
	}
}

// HopResult is [Result] for a transaction that others follow.
func HopResult(out *terminal.Screen, p *plan.Plan, result *installer.Result) {
	Notes(out, p, result)
	out.Line(terminal.Green("This hop is committed."), "\n")
}
