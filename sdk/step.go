package sdk

import (
	"encoding/json"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// ErrUnhandled is what Undo returns for a step that it can't take back. A finished step then stays finished.
var ErrUnhandled = errors.New("no code to undo this step")

// UndoStep is a step that kpkg asks the program to take back.
type UndoStep struct {
	Name string
	// Finished is false if the step was cut short, and may have done only part of its work.
	Finished bool
	// RollbackTo is the version that a rollback ends at. It is empty if the step is undone for another reason.
	RollbackTo string

	result json.RawMessage
}

// Result reads what the step returned to [StepResult]. If there is nothing, into is left alone.
func (s UndoStep) Result(into any) error { return decodeIfSet(s.result, into) }

// Step does work once for the instance: when a step of this name has finished in
// any earlier run, it is skipped. The work is a func() error, or a Job as
// [Context.Job] takes it. Steps don't nest, and one that fails fails the run.
func (c *Context) Step(name string, work any) error {
	run, ok := work.(func() error)
	if !ok {
		// What the Job mounts belongs to the instance and may change later, so it stays out of the step.
		job, err := c.prepareJob(work)
		if err != nil {
			return c.fail(fmt.Errorf("step %s takes a func() error or a Job: %w", name, err))
		}
		run = func() error {
			_, err := c.runJob(job)
			return err
		}
	}
	_, err := c.step(name, func() (json.RawMessage, error) { return nil, run() })
	return err
}

// StepResult is like [Context.Step] for work that returns a value. The value is
// stored as JSON, and returned when the step is skipped. Put a read that picks a
// branch here, so that a resumed run takes the same one.
func StepResult[T any](c *Context, name string, work func() (T, error)) (T, error) {
	var result T
	stored, err := c.step(name, func() (json.RawMessage, error) {
		value, err := work()
		if err != nil {
			return nil, err
		}
		return codec.Marshal(value)
	})
	if err != nil {
		return result, err
	}
	// The first run reads its own result back, to see just what later ones will.
	if err := decodeIfSet(stored, &result); err != nil {
		return result, fmt.Errorf("read the result of step %s: %w", name, err)
	}
	return result, nil
}

func (c *Context) step(name string, work func() (json.RawMessage, error)) (json.RawMessage, error) {
	switch {
	case c.failure != nil:
		return nil, c.failure
	case name == "":
		return nil, c.fail(errors.New("a step needs a name"))
	case c.openStep != "":
		return nil, c.fail(fmt.Errorf("step %s is inside step %s: steps don't nest", name, c.openStep))
	}
	reply, err := c.call(protocol.Request{StepBegin: &protocol.StepBegin{Name: name}})
	if err != nil {
		return nil, c.fail(err)
	}
	if reply.Step != nil && reply.Step.Finished {
		return reply.Step.Result, nil
	}
	c.openStep = name
	result, err := work()
	if err == nil {
		err = c.failure
	}
	if err != nil {
		return nil, c.fail(fmt.Errorf("step %s: %w", name, err))
	}
	c.openStep = ""
	return result, c.fail(c.send(protocol.Request{StepEnd: &protocol.StepEnd{Result: result}}))
}
