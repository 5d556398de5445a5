package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// Result is the output of a Job, a command or an HTTP request.
//
// A plan lists those without running them. If the program reads a Result in a
// plan, the plan ends there, and tells the user that the rest depends on it.
// A program that only checks the error is planned to its end.
type Result struct {
	c       *Context
	subject string
	unknown bool
	output  protocol.Output
}

// Text is the end of the Job's log, the command's stdout or the response's body.
func (r Result) Text() string { return r.read().Text }

// Stderr is the command's stderr.
func (r Result) Stderr() string { return r.read().Stderr }

// Code is the exit code or the HTTP status.
func (r Result) Code() int { return r.read().Code }

// Known is false in a plan. With it, code that only verifies the output can let the plan go on.
func (r Result) Known() bool { return !r.unknown }

// unforeseen unwinds the program, should the host not end it first.
type unforeseen struct{}

func (r Result) read() protocol.Output {
	if r.unknown {
		r.c.tell(protocol.Request{Unforeseen: &protocol.Text{Text: "the result of " + r.subject}})
		panic(unforeseen{})
	}
	return r.output
}

func (c *Context) result(subject string, request protocol.Request) (Result, error) {
	reply, err := c.call(request)
	result := Result{c: c, subject: subject, unknown: reply.Unknown}
	if reply.Output != nil {
		result.output = *reply.Output
	}
	return result, err
}

// Job runs a Job to its end; the error is [ErrFailed] if it fails. The job is anything
// that marshals to one, or a [Group] that ends with one, whose other objects are applied first.
func (c *Context) Job(job any) (Result, error) {
	object, err := c.prepareJob(job)
	if err != nil {
		return Result{}, err
	}
	return c.runJob(object)
}

// prepareJob applies what the Job needs, and returns the Job itself.
func (c *Context) prepareJob(job any) (json.RawMessage, error) {
	workload, hasPods := job.(interface{ LabelPods(*Context) })
	if hasPods && !reflect.ValueOf(job).IsZero() {
		workload.LabelPods(c)
	}
	objects, err := c.encodeObjects(job)
	if err != nil {
		return nil, err
	}
	last := len(objects) - 1
	if last < 0 || readHeader(objects[last]).Kind != "Job" {
		return nil, fmt.Errorf("this %T is not a Job: pass a k8s.Job, or one from sdk/kube", job)
	}
	return objects[last], c.apply(objects[:last])
}

func (c *Context) runJob(job json.RawMessage) (Result, error) {
	return c.result("Job "+readHeader(job).Metadata.Name, protocol.Request{Job: &protocol.Job{Object: job}})
}

type header struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

// readHeader returns the zero header for what is not an object.
func readHeader(object json.RawMessage) (h header) {
	if codec.Unmarshal(object, &h) != nil {
		return header{}
	}
	return h
}

// Command is a program to run in a pod. No shell reads it.
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// Container may be left empty for the pod's default one. Name it where a mesh may add others.
	Container string
	// Stdin may hold references from [Context.Secret].
	Stdin string
}

// Exec runs a command in a Pod, or in a ready pod of a workload. It needs the exec
// permission. If the exit code isn't zero, the error is [ErrFailed] and the Result is set.
func (c *Context) Exec(target Target, command Command) (Result, error) {
	exec, err := command.in(target)
	if err != nil {
		return Result{}, err
	}
	return c.result(command.Args[0]+" in "+exec.Target.Kind+" "+exec.Target.Name, protocol.Request{Exec: &exec})
}

func (command Command) in(target Target) (protocol.Exec, error) {
	if len(command.Args) == 0 {
		return protocol.Exec{}, errors.New("exec: the command has no Args")
	}
	return protocol.Exec{Target: *wireRef(target), Container: command.Container, Command: command.Args, Stdin: command.Stdin}, nil
}

// Request is an HTTP request to one of the instance's Services.
// Only Service is required: the default is GET / on its first port.
type Request = protocol.HTTP

// HTTP sends a request. No status code is an error; getting no response is [ErrFailed].
func (c *Context) HTTP(request Request) (Result, error) {
	subject := "the request to " + request.Service + "/" + strings.TrimPrefix(request.Path, "/")
	return c.result(subject, protocol.Request{HTTP: &request})
}
