package sdk

import "kpkg.dev/kpkg/hooks/protocol"

// Certificate asks for a route's certificate. The setting tls of sdk/kube's Exposure does that for you.
type Certificate = protocol.Certificate

// Certificate has cert-manager keep a certificate in a Secret of the instance, and brings cert-manager if the cluster has none.
// Once all else is ready, kpkg waits until the hosts answer over HTTPS.
func (c *Context) Certificate(wanted Certificate) error {
	return c.send(protocol.Request{Certificate: &wanted})
}
