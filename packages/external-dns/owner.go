package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

const (
	ownerFlag   = "txt-owner-id"
	ownerExport = "ownerID"
	// upstreamOwner is what external-dns goes by when it is given no ID.
	upstreamOwner = "default"
)

// setOwner gives the server its owner ID, and returns that. external-dns writes the ID into a TXT record beside each
// of its own, and changes no record that lacks it: a new ID orphans them all, and a shared one makes two servers fight.
// Running is zero if no server runs.
func setOwner(c *sdk.Context, cfg config, server, running addon.Server) (string, error) {
	earlier, earlierErr := earlierOwner(c, running)
	chosen, err := cfg.OwnerID, error(nil)
	if chosen == "" {
		chosen, err = ownerIn(server)
	}
	if err != nil {
		return "", err
	}
	owner := cmp.Or(chosen, earlier)
	switch {
	case chosen == "" && earlierErr != nil:
		return "", earlierErr
	case owner == "":
		owner, err = newOwner(c)
		if err != nil {
			return "", err
		}
	case earlier != "" && owner != earlier && flag(server, "migrate-from-txt-owner") != earlier:
		c.Warn(fmt.Sprintf("changes the owner ID from %s to %s, so the records made so far will no longer be updated. To bring them along, add --migrate-from-txt-owner=%[1]s to chart.extraArgs", earlier, owner))
	}
	server.Main.Args = addon.SetFlag(server.Main.Args, ownerFlag, owner)
	return owner, c.Export(ownerExport, owner)
}

// earlierOwner is the ID of the server that is being adopted, or else the one that the instance last had, even before a removal.
func earlierOwner(c *sdk.Context, running addon.Server) (string, error) {
	var remembered string
	err := c.Exported().Get(ownerExport, &remembered)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return "", err
	}
	if running.Main == nil || c.From != nil && remembered != "" {
		return remembered, nil
	}
	owner, err := ownerIn(running)
	if owner == "" && len(running.Main.EnvFrom) > 0 {
		return "", errIndirectOwner
	}
	if err != nil {
		return "", err
	}
	return cmp.Or(owner, upstreamOwner), nil
}

var errIndirectOwner = errors.New("external-dns may take its owner ID from another object or variable, where kpkg can't keep it from changing\n" +
	"Give it with --set ownerID=ID. It is in the TXT records, after external-dns/owner=")

// ownerIn returns the ID that a server's flag or variable gives, or "".
func ownerIn(server addon.Server) (string, error) {
	owner := flag(server, ownerFlag)
	for _, variable := range server.Main.Env {
		if variable.Name != variableOf(ownerFlag) || hasFlag(server, ownerFlag) {
			continue
		}
		if variable.ValueFrom != nil {
			return "", errIndirectOwner
		}
		owner = variable.Value
	}
	if refersToVariable(owner) {
		return "", errIndirectOwner
	}
	return owner, nil
}

// newOwner depends only on the cluster and the instance's name, so even a purge doesn't change it.
// The UID of kube-system is the usual ID of a cluster.
func newOwner(c *sdk.Context) (string, error) {
	var namespace struct {
		Metadata struct {
			UID string `json:"uid"`
		} `json:"metadata"`
	}
	facts, err := c.Facts()
	if err == nil && !facts.Offline {
		err = c.Get(sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: "kube-system"}, &namespace)
	}
	if facts.Offline || errors.Is(err, sdk.ErrNotFound) || errors.Is(err, sdk.ErrForbidden) {
		return "", errors.New("the owner ID is made from the UID of the namespace kube-system, which can't be read here\n" +
			"Give one that no other external-dns has, with --set ownerID=ID")
	}
	const length = 12
	cluster := strings.ReplaceAll(namespace.Metadata.UID, "-", "")
	return c.Name + "-" + cluster[:min(length, len(cluster))], err
}
