package ingressfilter

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// plainEntryPoint is where Traefik takes plain HTTP.
const plainEntryPoint = "web"

// redirect is a router that sends plain requests to HTTPS.
type redirect struct {
	Rule     string
	Syntax   string
	Priority int
}

// redirectsOf shadows each router that Traefik makes of an Ingress, for the hosts that have TLS. A redirect ranks just
// above that router, so a more specific path of another Ingress, such as an ACME challenge, is still served over HTTP.
func redirectsOf(i *ingress) []redirect {
	if len(i.Spec.TLS) == 0 || asksForPlainHTTP(i) {
		return nil
	}
	var routers []redirect
	if len(i.Spec.Rules) == 0 && len(i.Spec.DefaultBackend) > 0 {
		routers = append(routers, redirect{Rule: `PathPrefix("/")`, Syntax: "default", Priority: math.MinInt32})
	}
	for _, rule := range i.Spec.Rules {
		for _, path := range rule.HTTP.Paths {
			routers = append(routers, routerOf(i, rule.Host, path))
		}
	}
	var found []redirect
	for _, router := range routers {
		if router.Rule == "" {
			continue // Traefik refuses a router with no rule
		}
		hosts := tlsHostsMatcher(i, router.Syntax)
		if hosts != "" {
			router.Rule = "(" + router.Rule + ") && (" + hosts + ")"
		}
		// A router that had this priority all along still wins: in a tie, a plugin's comes last.
		router.Priority++
		if router.Priority == 0 {
			router.Priority = 1 // 0 would stand for the length of the rule
		}
		found = append(found, router)
	}
	return found
}

// asksForPlainHTTP reports whether the Ingress names the plain entry point itself.
func asksForPlainHTTP(i *ingress) bool {
	for _, name := range strings.Split(i.routerOption("entryPoints"), ",") {
		if strings.TrimSpace(name) == plainEntryPoint {
			return true
		}
	}
	return false
}

// routerOf gives the rule and priority that Traefik 3.7 gives a path. The rule's very length counts, as the default priority.
func routerOf(i *ingress, host string, path ingressPath) redirect {
	syntax := i.routerOption("ruleSyntax")
	var matchers []string
	if host != "" {
		matchers = append(matchers, hostMatcher(host, syntax))
	}
	if path.Path != "" {
		matcher, chosen := "PathPrefix", i.routerOption("pathMatcher")
		if path.PathType == "Exact" {
			matcher = "Path"
		} else if path.PathType != "Prefix" && chosen != "" {
			matcher = chosen
		}
		matchers = append(matchers, fmt.Sprintf("%s(%q)", matcher, path.Path))
	}
	rule := strings.Join(matchers, " && ")
	priority, err := strconv.Atoi(i.routerOption("priority"))
	if err != nil || priority == 0 {
		priority = len(rule)
	}
	return redirect{Rule: rule, Syntax: syntax, Priority: priority}
}

// tlsHostsMatcher matches the hosts of the tls section. It is empty if an entry names none, and so stands for all.
func tlsHostsMatcher(i *ingress, syntax string) string {
	var matchers []string
	for _, entry := range i.Spec.TLS {
		if len(entry.Hosts) == 0 {
			return ""
		}
		for _, host := range entry.Hosts {
			matchers = append(matchers, hostMatcher(host, syntax))
		}
	}
	return strings.Join(matchers, " || ")
}

func hostMatcher(host, syntax string) string {
	domain, isWildcard := strings.CutPrefix(host, "*.")
	if isWildcard && syntax == "v2" {
		return fmt.Sprintf("HostRegexp(%q)", "{subdomain:[a-zA-Z0-9-]+}."+domain)
	}
	return fmt.Sprintf("Host(%q)", host)
}
