// Package objects makes what the benchmark installs. The package's program and the
// benchmark both call it, so every tool is given the same objects. It is not for import.
package objects

import (
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk/kube"
)

// Idle starts the name of a web server with no pods. The test cluster's pods share the tools' cores,
// so those of an earlier install would slow the next.
const Idle = "idle-"

// Marker is text in the program that the benchmark overwrites, to make many programs of one.
const Marker = "the name of the benchmark's package goes here"

// Of returns SDK helpers for that many ConfigMaps of 1 KiB or, if maps is 0, for a
// web server: a Deployment, its ConfigMap and its Service.
func Of(name string, maps int) []any {
	if maps == 0 {
		return webServer(name)
	}
	objects := make([]any, maps)
	for i := range objects {
		name := name + "-" + strconv.Itoa(i)
		// The text must compress, or 3,000 of these wouldn't fit in Helm's record.
		objects[i] = kube.NewConfigMap(name).Set("settings", strings.Repeat("owner = "+name+"\n", 128)[:1024])
	}
	return objects
}

func webServer(name string) []any {
	site := kube.NewConfigMap(name).Set("index.html", "Hello from "+name)
	// httpd ignores SIGTERM as process 1, and would hold up the next run.
	app := kube.NewDeployment(name, "busybox:1.35").Command("sh", "-c", "trap exit TERM; httpd -f -p 8080 -h /srv & wait")
	web := app.MountReadOnly("/srv", site).Port("http", 8080)
	probe := web.TCPProbe()
	probe.PeriodSeconds = 1
	app.Ready(probe).Pod().TerminationGracePeriodSeconds = new(int64(1))
	if strings.HasPrefix(name, Idle) {
		app.Replicas(0)
	}
	return []any{site, app, web.Service()}
}
