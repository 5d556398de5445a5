package sdk

import (
	"encoding/json"
	"errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/wire"
)

// The errors that a program can act on. Test for them with errors.Is.
var (
	ErrNotFound    = errors.New("not found")   // no such object, kind, export or installed recommendation
	ErrForbidden   = errors.New("forbidden")   // the user may not read this
	ErrFailed      = errors.New("failed")      // a Job, command or HTTP request failed, or an aggregated API is down
	ErrUnsupported = errors.New("unsupported") // this kpkg doesn't know the effect
)

// Context is a program's door to the cluster. It is not safe for concurrent use.
type Context struct {
	// Name and Namespace are the instance's. Objects with no namespace go to Namespace.
	Name, Namespace string
	// Package and Version are from kpkg.yaml.
	Package, Version string
	// From is the release being left in an upgrade, and in the undoing of one. Otherwise it is nil.
	From *Previous
	// Verifying says that a check follows no change, as in `kpkg verify`. It may then also fail for what is no reason to undo one.
	Verifying bool

	host     wire.Host
	exports  json.RawMessage
	openStep string
	// platform is nil until the first facts have come.
	platform *Platform
	// failure fails the run even if the program returns no error.
	failure error
}

func newContext(host wire.Host, start protocol.Start) *Context {
	c := &Context{
		Name: start.Name, Namespace: start.Namespace, Package: start.Package, Version: start.Version,
		Verifying: start.Verifying, host: host, exports: start.Exports,
	}
	if start.From != nil {
		c.From = &Previous{Version: start.From.Version, config: start.From.Config}
	}
	return c
}

func (c *Context) call(request protocol.Request) (protocol.Reply, error) {
	reply, err := c.host.Call(request)
	if err != nil {
		return reply, c.fail(err)
	}
	if reply.Error != nil {
		return reply, hostError(*reply.Error)
	}
	return reply, nil
}

func (c *Context) send(request protocol.Request) error {
	_, err := c.call(request)
	return err
}

func (c *Context) fail(err error) error {
	if c.failure == nil {
		c.failure = err
	}
	return err
}

type hostError protocol.Error

func (e hostError) Error() string { return e.Message }

func (e hostError) Unwrap() error {
	switch e.Code {
	case protocol.CodeNotFound:
		return ErrNotFound
	case protocol.CodeForbidden:
		return ErrForbidden
	case protocol.CodeFailed:
		return ErrFailed
	case protocol.CodeUnsupported:
		return ErrUnsupported
	default:
		return nil
	}
}

// Progress tells the user what the program is doing.
func (c *Context) Progress(text string) {
	c.tell(protocol.Request{Progress: &protocol.Text{Text: text}})
}

// Warn shows text in the plan, before the user is asked to go on.
func (c *Context) Warn(text string) { c.tell(protocol.Request{Warning: &protocol.Text{Text: text}}) }

// Note shows text at the end of the run, and in `kpkg status`.
func (c *Context) Note(text string) { c.tell(protocol.Request{Note: &protocol.Text{Text: text}}) }

// tell keeps an error for the end of the run, so that authors needn't check each message.
func (c *Context) tell(request protocol.Request) { _ = c.fail(c.send(request)) }

// NoReturn marks the point from which a failure is not unwound.
func (c *Context) NoReturn(reason string) error {
	return c.send(protocol.Request{NoReturn: &protocol.Text{Text: reason}})
}

// DataReplaced tells kpkg that a provider serves other data than before, as after a restore. The steps
// of its bindings, and those that its dependents ran after binding to it, then count as not done.
func (c *Context) DataReplaced() error {
	return c.send(protocol.Request{DataReplaced: &protocol.Empty{}})
}

// Facts describes the cluster.
type Facts = protocol.Facts

// Facts returns the cluster's version, APIs, Gateways, and ingress and storage classes.
func (c *Context) Facts() (Facts, error) {
	reply, err := c.call(protocol.Request{Facts: &protocol.Empty{}})
	if err != nil {
		return Facts{}, err
	}
	if reply.Facts == nil {
		return Facts{}, errors.New("kpkg sent no facts")
	}
	if c.platform == nil {
		c.platform = new(platformOf(*reply.Facts, c.Namespace))
	}
	return *reply.Facts, nil
}

// SecretOption changes how a secret is generated.
type SecretOption struct{ length int }

// Length asks for n letters and digits instead of 32.
func Length(n int) SecretOption { return SecretOption{length: n} }

// Secret returns a reference to a random value that kpkg makes once and keeps.
// The program never sees the value: kpkg puts it in place of the reference,
// which may be part of a longer text, in a Secret's data and in a [Command]'s Stdin.
func (c *Context) Secret(name string, options ...SecretOption) (string, error) {
	return c.secret(protocol.Secret{Name: name}, options)
}

// RenewSecret is like Secret, but makes a new value, and works only in an action.
// The instance's Secrets get the value when the action succeeds.
func (c *Context) RenewSecret(name string, options ...SecretOption) (string, error) {
	return c.secret(protocol.Secret{Name: name, Renew: true}, options)
}

func (c *Context) secret(secret protocol.Secret, options []SecretOption) (string, error) {
	for _, option := range options {
		secret.Length = option.length
	}
	reply, err := c.call(protocol.Request{Secret: &secret})
	return reply.Secret, err
}
