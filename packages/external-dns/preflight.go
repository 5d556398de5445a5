package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// hasSidecars is true with a webhook provider, or a proxy of the user's, without which a preflight can't reach the provider.
func hasSidecars(server addon.Server) bool { return len(server.Pod().Containers) > 1 }

// readRecords has external-dns read its sources and the provider's records once, and write nothing.
//
// It must pass before the server starts: one whose zone transfer is refused takes the zone to be empty, and writes over others' names.
func readRecords(c *sdk.Context, server addon.Server) error {
	result, err := server.Preflight(c, func(container *k8s.Container) {
		// Not every provider honours --dry-run. With no type of record to manage, there is no change to make.
		args := addon.SetFlag(container.Args, "managed-record-types", "NONE")
		args = addon.SetFlag(addon.SetFlag(args, "log-format", "text"), "log-level", "warning")
		args = addon.SetFlag(addon.SetFlag(args, "create-ptr"), "once")
		container.Args = append(args, "--once")
	})
	if !result.Known() || err != nil && !errors.Is(err, sdk.ErrFailed) {
		return err
	}
	reasons := loggedErrors(result.Text())
	isTransfer := func(reason string) bool { return strings.HasPrefix(reason, "AXFR error") }
	switch {
	case slices.ContainsFunc(reasons, isTransfer):
		return fmt.Errorf("the DNS server refused to transfer the zone: %s\n"+
			"Check the key's name, algorithm and secret, that the server has the zone, and that the key may transfer it", reasons[slices.IndexFunc(reasons, isTransfer)])
	case err != nil && len(reasons) > 0:
		return fmt.Errorf("external-dns couldn't read the cluster's hosts and the records of the provider %s: %s\n"+
			"Check its settings and credentials. If only the real pod can do that, through a patch or a network policy, add --set preflight=false",
			flag(server, "provider"), reasons[len(reasons)-1])
	}
	return err
}

// loggedErrors takes the messages from lines such as: time="…" level=fatal msg="…"
func loggedErrors(log string) []string {
	var messages []string
	for line := range strings.Lines(log) {
		head, message, _ := strings.Cut(line, " msg=")
		if !strings.HasSuffix(head, " level=error") && !strings.HasSuffix(head, " level=fatal") {
			continue
		}
		quoted, err := strconv.QuotedPrefix(message)
		if err == nil {
			message, _ = strconv.Unquote(quoted) // it was just found to be well formed
		}
		messages = append(messages, strings.TrimSpace(message))
	}
	return messages
}

func diagnose(c *sdk.Context, _ config, args []string) error {
	if len(args) > 0 {
		return errors.New("diagnose takes no arguments")
	}
	server, err := addon.InstalledServer(c, containerName)
	if err != nil {
		return err
	}
	if hasSidecars(server) {
		return errors.New("a Job can't stand in for a pod with several containers\nRead " + logCommand(c, server))
	}
	if err := readRecords(c, server); err != nil {
		return err
	}
	c.Note("external-dns can read the provider's records. For changes that are refused, read " + logCommand(c, server))
	return nil
}

func logCommand(c *sdk.Context, server addon.Server) string {
	return fmt.Sprintf("`kubectl logs -n %s deployment/%s --all-containers`", c.Namespace, server.Name())
}
