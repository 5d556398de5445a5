package completion

import (
	"cmp"
	"slices"
	"strconv"

	"kpkg.dev/kpkg/installer/credentials"
	"kpkg.dev/kpkg/installer/operate"
)

// ofRunning returns a completer for a part of the instance that the first argument names.
func ofRunning(list func(typing, *operate.App) []choice) completer {
	return func(t typing) offer {
		if len(t.args) == 0 {
			return offer{}
		}
		_, app, err := t.app.FindRunning(t.ctx, t.args[0])
		if err != nil {
			return offer{}
		}
		choices := list(t, app)
		slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(a.text, b.text) })
		return offer{choices: slices.CompactFunc(choices, func(a, b choice) bool { return a.text == b.text })}
	}
}

var (
	podNames = ofRunning(func(t typing, app *operate.App) (choices []choice) {
		pods, _ := app.Pods(t.ctx)
		for _, pod := range pods {
			choices = append(choices, choice{pod.Name, string(pod.Status.Phase)}, choice{pod.Workload().Name, pod.Workload().Kind})
		}
		return choices
	})
	containerNames = ofRunning(func(t typing, app *operate.App) (choices []choice) {
		pods, _ := app.Pods(t.ctx)
		for _, pod := range pods {
			for _, name := range pod.ContainerNames() {
				choices = append(choices, choice{text: name})
			}
		}
		return choices
	})
	workloadNames = ofRunning(func(t typing, app *operate.App) (choices []choice) {
		workloads, _ := app.Workloads(t.ctx)
		for _, workload := range workloads {
			choices = append(choices, choice{workload.Name, workload.Resource.Kind})
		}
		return choices
	})
	serviceNames = ofRunning(func(t typing, app *operate.App) (choices []choice) {
		ports, _ := app.Ports(t.ctx)
		for _, port := range ports {
			choices = append(choices, choice{text: port.Service.Name})
		}
		return choices
	})
	portNames = ofRunning(func(t typing, app *operate.App) (choices []choice) {
		ports, _ := app.Ports(t.ctx)
		for _, port := range ports {
			choices = append(choices, choice{cmp.Or(port.Name, strconv.Itoa(int(port.Port))), port.String()})
		}
		return choices
	})
	credentialKeys = ofRunning(func(t typing, app *operate.App) []choice {
		secret, _ := t.command.Flags().GetString("secret")
		found, err := credentials.Find(t.ctx, app, secret)
		if err != nil {
			return nil
		}
		return words(found.Keys()...)(t).choices
	})
)
