package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const (
	// discoveryDelay is how long Prometheus holds back the targets that it has found.
	discoveryDelay = 6 * time.Second
	// downGrace lets a target that is down be found gone, or be scraped again.
	downGrace = 30 * time.Second
	// firstScrapeWait covers the first scrape of a job whose interval is up to a minute.
	firstScrapeWait = 75 * time.Second

	maxNamedTargets = 10
)

// target is an active one of Prometheus's API.
type target struct {
	Pool      string `json:"scrapePool"`
	URL       string `json:"scrapeUrl"`
	Health    string `json:"health"`
	LastError string `json:"lastError"`
	Interval  string `json:"scrapeInterval"`
}

func (t target) isDown() bool { return t.Health == "down" }

// isAboutToBeScraped reports whether its first scrape is worth waiting for.
func (t target) isAboutToBeScraped() bool {
	interval, err := time.ParseDuration(t.Interval)
	return t.Health == "unknown" && err == nil && interval <= time.Minute
}

func (t target) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", t.Pool, t.URL, t.LastError), ": ")
}

var errTooManyTargets = errors.New("its targets are too many to be read at once: query `up == 0` instead")

// check fails a change only for what is wrong with Prometheus itself. A target is someone else's to
// mend, and undoing the change wouldn't bring it up, so one that is down fails only `kpkg verify`.
func check(c *sdk.Context, _ config) error {
	e, err := exported(c)
	if err != nil {
		return err
	}
	var pause time.Duration
	if c.Verifying {
		err = checkRegistrations(c)
	} else {
		pause, err = discoveryDelay, e.loadObjects(c)
	}
	if err != nil {
		return err
	}
	status, err := c.Exec(e.deployment(), e.task("status"))
	if err != nil || !status.Known() {
		return err
	}
	targets, err := e.settledTargets(c, pause)
	if errors.Is(err, errTooManyTargets) {
		c.Warn(err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	if e.ScrapesItself && !isOwnJobUp(targets) {
		return fmt.Errorf("it doesn't get its own metrics: see kubectl logs -n %s deployment/%s", c.Namespace, e.Server)
	}
	err = downTargets(targets)
	if err != nil && !c.Verifying {
		c.Warn(err.Error())
		return nil
	}
	return err
}

// loadObjects spares a change, a rollback too, the minute that the kubelet takes to show the pod its new config.
func (e exports) loadObjects(c *sdk.Context) error {
	settings, err := sdk.Get[k8s.Secret](c, configName(c))
	if err != nil {
		return err
	}
	registrations, err := sdk.Get[k8s.ConfigMap](c, registrationsName(c))
	if err != nil {
		return err
	}
	files := filesOf(settings)
	maps.Copy(files, registrations.Data)
	return e.load(c, allFiles, files)
}

func isOwnJobUp(targets []target) bool {
	return slices.ContainsFunc(targets, func(t target) bool { return t.Pool == ownJob && t.Health == "up" })
}

// settledTargets returns the targets once each has been scraped, or has had its time. It first asks after the pause.
func (e exports) settledTargets(c *sdk.Context, pause time.Duration) ([]target, error) {
	var waited time.Duration
	for {
		if pause > 0 {
			// A program's own sleep would count against its limit on time.
			if _, err := c.Exec(e.deployment(), e.task("pause", strconv.Itoa(int(pause.Seconds())))); err != nil {
				return nil, err
			}
		}
		waited += pause
		targets, err := e.targets(c)
		if err != nil {
			return nil, err
		}
		awaitsScrape := slices.ContainsFunc(targets, target.isAboutToBeScraped) || (e.ScrapesItself && !isOwnJobUp(targets))
		mayRecover := waited < downGrace && slices.ContainsFunc(targets, target.isDown)
		if waited >= firstScrapeWait || (!awaitsScrape && !mayRecover) {
			return targets, nil
		}
		pause = max(3*time.Second, (waited / 3).Truncate(time.Second))
	}
}

func (e exports) targets(c *sdk.Context) ([]target, error) {
	var data struct {
		Active []target `json:"activeTargets"`
	}
	err := e.ask(c, "/api/v1/targets?state=active", &data)
	slices.SortFunc(data.Active, func(a, b target) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.URL, b.URL)) })
	return data.Active, err
}

// ask reads the data of a reply from the API.
func (e exports) ask(c *sdk.Context, path string, data any) error {
	answer, err := c.HTTP(sdk.Request{Service: e.Server, Path: path})
	switch {
	case errors.Is(err, sdk.ErrFailed) && strings.Contains(err.Error(), "its output is larger than"):
		return errTooManyTargets
	case err != nil:
		return err
	case answer.Code() != 200:
		return fmt.Errorf("%s answers with status %d: %.200s", path, answer.Code(), answer.Text())
	}
	reply := struct {
		Data any `json:"data"`
	}{data}
	if err := json.Unmarshal([]byte(answer.Text()), &reply); err != nil {
		return fmt.Errorf("the answer to %s: %w", path, err)
	}
	return nil
}

// downTargets returns an error that names them, or nil.
func downTargets(targets []target) error {
	down := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return !t.isDown() })
	if len(down) == 0 {
		return nil
	}
	text := fmt.Sprintf("targets that are down, %d of %d:", len(down), len(targets))
	for _, t := range down[:min(len(down), maxNamedTargets)] {
		text += "\n  " + t.String()
	}
	return errors.New(text)
}

func listTargets(c *sdk.Context, _ config, args []string) error {
	if len(args) > 0 {
		return errors.New("the action targets takes no arguments")
	}
	e, err := exported(c)
	if err != nil {
		return err
	}
	var pools struct {
		Names []string `json:"scrapePools"`
	}
	if err := e.ask(c, "/api/v1/scrape_pools", &pools); err != nil {
		return err
	}
	targets, err := e.settledTargets(c, 0)
	if err != nil {
		return err
	}
	all, up := map[string]int{}, map[string]int{}
	for _, t := range targets {
		all[t.Pool]++
		if t.Health == "up" {
			up[t.Pool]++
		}
	}
	lines := []string{"UP       JOB"}
	for _, pool := range slices.Sorted(slices.Values(pools.Names)) {
		lines = append(lines, fmt.Sprintf("%-8s %s", fmt.Sprintf("%d/%d", up[pool], all[pool]), pool))
	}
	// A note is cut at 8 KiB.
	for some := range slices.Chunk(lines, 40) {
		c.Note(strings.Join(some, "\n"))
	}
	return downTargets(targets)
}
