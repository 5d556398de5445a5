package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
)

const (
	rfc2136Provider = "rfc2136"
	tsigSecretFlag  = "rfc2136-tsig-secret"
	transferFlag    = "rfc2136-tsig-axfr"
)

type rfc2136 struct {
	Host      string   `json:"host" doc:"The primary server's name or address" pattern:"^[A-Za-z0-9:][A-Za-z0-9:.-]*$"`
	Port      int      `json:"port" doc:"Its TCP port; by default 53" min:"1" max:"65535"`
	Zones     []string `json:"zones" doc:"The zones to update" pattern:"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"`
	KeyName   string   `json:"keyName" doc:"The name of a TSIG key that may update and transfer them" pattern:"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"`
	Algorithm string   `json:"algorithm" doc:"The key's algorithm; by default hmac-sha256" enum:"hmac-sha1,hmac-sha224,hmac-sha256,hmac-sha384,hmac-sha512"`
	Secret    string   `json:"secret" doc:"The key's secret, in base64" secret:"true"`
}

func (r rfc2136) isSet() bool {
	return r.Host+r.KeyName+r.Algorithm+r.Secret != "" || r.Port != 0 || len(r.Zones) > 0
}

// configure writes the settings over the rendered flags, as the chart has no values for a provider but a list of raw arguments.
// If no host is set, the chart's values describe the server, and get no defaults.
func (r rfc2136) configure(server addon.Server) error {
	set := func(name string, values ...string) {
		if len(values) > 0 && values[0] != "" {
			server.Main.Args = addon.SetFlag(server.Main.Args, name, values...)
		}
	}
	// external-dns matches a host to a zone by its text, in lower case and with no final dot.
	var zones []string
	for _, zone := range r.Zones {
		zones = append(zones, strings.ToLower(strings.TrimSuffix(zone, ".")))
	}
	set("rfc2136-host", r.Host)
	set("rfc2136-zone", zones...)
	set("rfc2136-tsig-keyname", r.KeyName)
	set("rfc2136-tsig-secret-alg", r.Algorithm)
	if r.Port != 0 {
		set("rfc2136-port", strconv.Itoa(r.Port))
	}
	if flag(server, "provider") != rfc2136Provider {
		return nil
	}
	has := func(name string) bool { return hasFlag(server, name) || hasVariable(server, variableOf(name)) }
	if r.Host == "" {
		if !has("rfc2136-host") && len(server.Main.EnvFrom) == 0 {
			return errors.New("the provider rfc2136 needs a DNS server\nName it with rfc2136.host")
		}
		return nil
	}

	for _, setting := range [][2]string{{"rfc2136-port", "53"}, {"rfc2136-tsig-secret-alg", "hmac-sha256"}, {"rfc2136-min-ttl", "1m"}} {
		if !has(setting[0]) {
			set(setting[0], setting[1])
		}
	}
	// A host outside the zones would be sent to the root zone, and fail every round.
	if !has("domain-filter") && !has("regex-domain-filter") {
		set("domain-filter", zones...)
	}
	// Without a transfer it sees no records, and so would add its addresses to names that are others'.
	if !has(transferFlag) {
		server.Main.Args = append(server.Main.Args, "--"+transferFlag)
	}

	var missing []string
	if !has("rfc2136-zone") {
		missing = append(missing, "rfc2136.zones")
	}
	needsKey := !slices.ContainsFunc([]string{"rfc2136-insecure", "rfc2136-gss-tsig"}, has)
	if needsKey && !has("rfc2136-tsig-keyname") {
		missing = append(missing, "rfc2136.keyName")
	}
	if needsKey && !has(tsigSecretFlag) && len(server.Main.EnvFrom) == 0 {
		missing = append(missing, "rfc2136.secret")
	}
	if len(missing) > 0 {
		return errors.New("the DNS server " + r.Host + " can't be updated without its zones and a TSIG key\nSet " + strings.Join(missing, " and "))
	}
	return nil
}
