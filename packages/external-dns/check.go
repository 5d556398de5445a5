package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

const (
	// pollsForFirstRound keeps the wait within the time that a program may sleep.
	pollsForFirstRound = 12
	// longestFirstRound allows for a large account at a provider that limits the rate of requests.
	longestFirstRound = 10 * time.Minute
)

var pollInterval = time.Second

// rounds is what the server's metrics say of its work. Its probes pass whatever the provider answers.
type rounds struct {
	started        time.Time
	succeededOnce  bool
	failuresInARow int
	recordsRead    int
}

func readRounds(c *sdk.Context, server addon.Server) (rounds, error) {
	result, err := c.HTTP(sdk.Request{Service: server.Name(), Port: "http", Path: "/metrics"})
	if err != nil {
		return rounds{}, err
	}
	if result.Code() != 200 {
		return rounds{}, fmt.Errorf("external-dns answers with status %d for its metrics\nRead %s", result.Code(), logCommand(c, server))
	}
	gauges := map[string]float64{}
	for line := range strings.Lines(result.Text()) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, err := strconv.ParseFloat(text, 64)
		if err == nil {
			gauges[name] = value
		}
	}
	lastSuccess, found := gauges["external_dns_controller_last_sync_timestamp_seconds"]
	if !found {
		return rounds{}, errors.New("the metrics of external-dns don't say when it last succeeded\nIs chart.image an external-dns?")
	}
	return rounds{
		started:        time.Unix(int64(gauges["process_start_time_seconds"]), 0),
		succeededOnce:  lastSuccess > 0,
		failuresInARow: int(gauges["external_dns_controller_consecutive_soft_errors"]),
		recordsRead:    int(gauges["external_dns_registry_endpoints_total"]),
	}, nil
}

func (r rounds) anyEnded() bool { return r.succeededOnce || r.failuresInARow > 0 }

// check runs no Job, so that a plain `kpkg verify` gets a verdict.
func check(c *sdk.Context, _ config) error {
	server, err := addon.InstalledServer(c, containerName)
	if err != nil {
		return err
	}
	r, err := readRounds(c, server)
	for polls := 0; err == nil && !r.anyEnded() && polls < pollsForFirstRound; polls++ {
		time.Sleep(pollInterval)
		r, err = readRounds(c, server)
	}
	if err != nil {
		return err
	}
	provider := flag(server, "provider")
	advice := "\nThe provider's answer is in " + logCommand(c, server) + ". After a change, that needs --keep-failed"
	switch {
	case r.failuresInARow > 0:
		return errors.New("external-dns failed in its last round with the provider " + provider + ": it can't be reached, or refuses the credentials or a change" + advice)
	case !r.anyEnded() && time.Since(r.started) > longestFirstRound:
		return errors.New("external-dns has never finished a round with the provider " + provider + advice)
	case !r.anyEnded():
		c.Warn("external-dns is still in its first round. To see how that ends, run `kpkg verify " + c.Name + "` later")
	case provider == rfc2136Provider && hasFlag(server, transferFlag) && r.recordsRead == 0:
		// A refused transfer counts as a success with no records, but every zone has at least an NS record.
		return errors.New("the DNS server refuses to transfer the zone, as it does for a wrong key" + advice)
	}
	return nil
}
