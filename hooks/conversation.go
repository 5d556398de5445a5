package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/pkgformat"
)

// errStopped stands for the end of the run's context, whichever its reason.
var errStopped = errors.New("stopped")

const (
	// exitGrace is how long a program that is done may take to flush its log and exit.
	exitGrace = time.Second
	// sampleInterval is how often a program's time is measured, while it is waited for.
	sampleInterval = 50 * time.Millisecond
)

// conversation is one run of a program: it speaks the protocol and holds the limits.
type conversation struct {
	name   string
	limits limits
	host   Host
	// answer is host.Answer, with the run's context.
	answer func(protocol.Request) (protocol.Reply, error)
	log    programLog

	input   chan []byte
	partial []byte // stdout since its last newline
	effects int
	done    *protocol.Done
}

// run talks to a program until it is done, and then stops it.
func (c *conversation) run(ctx context.Context, program *execution) (protocol.Done, error) {
	defer program.stop()
	c.input = program.input
	stdout, stderr := program.stdout, program.stderr

	// The clock runs only while this loop waits for the program.
	left, isSlow := sampleInterval, false
	timer := time.NewTimer(left)
	defer timer.Stop()
	for {
		began := time.Now()
		timer.Reset(left)
		var err error
		select {
		case data := <-stdout.data:
			left -= time.Since(began)
			wasDone := c.done != nil
			err = stdout.borrow(data, c.readStdout)
			if !wasDone && c.done != nil {
				close(c.input)
				left = exitGrace
			}
		case data := <-stderr.data:
			left -= time.Since(began)
			err = stderr.borrow(data, c.readStderr)
		case <-timer.C:
			if c.done != nil {
				return *c.done, nil
			}
			left = sampleInterval
			// A timer that fires late has found kpkg itself held up, which says nothing of the program.
			switch spent := program.meter.sample(sampleInterval); {
			case spent >= c.limits.time:
				err = c.fault(fmt.Sprintf("ran for more than %s and was stopped", c.limits.time),
					"It may be in an endless loop; time spent waiting for the cluster or for a processor doesn't count. "+reportIt)
			case spent >= c.limits.interpreted && !isSlow:
				close(program.slow)
				isSlow = true
			}
		case <-program.exited:
			c.log.flush()
			if c.done != nil {
				return *c.done, nil
			}
			err = errStopped
			if ctx.Err() == nil {
				err = c.explainExit(program.exit)
			}
		case <-ctx.Done():
			err = errStopped
		}
		if err != nil {
			return protocol.Done{}, err
		}
	}
}

func (c *conversation) readStderr(data []byte) error {
	c.log.size += len(data)
	if c.log.size > c.limits.logBytes {
		c.log.partial = nil // the limit may have cut a secret in two
		return c.fault("wrote more than "+mebibytes(c.limits.logBytes)+" to its log", reportIt)
	}
	c.log.write(data)
	return nil
}

func (c *conversation) readStdout(data []byte) error {
	for len(data) > 0 && c.done == nil {
		text, rest, complete := bytes.Cut(data, []byte{'\n'})
		if len(c.partial)+len(text) > c.limits.messageBytes {
			return c.fault("sent a message of more than "+mebibytes(c.limits.messageBytes), sendLess)
		}
		if !complete {
			c.partial = append(c.partial, text...)
			break
		}
		// Decoding copies what it keeps, so a line that came whole needs no copy.
		line := text
		if len(c.partial) > 0 {
			line = append(c.partial, text...)
		}
		c.partial, data = nil, rest
		if err := c.handle(line); err != nil {
			return err
		}
	}
	return nil
}

func (c *conversation) handle(line []byte) error {
	if err := pkgformat.CheckJSON(line); err != nil {
		return c.fault("sent too large a message: "+err.Error(), sendLess)
	}
	var req *protocol.Request
	if bulkjson.Unmarshal(line, &req) != nil || req == nil {
		wrongType, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(line, &req))
		if ok && wrongType.Field != "" {
			return c.fault(fmt.Sprintf("sent a request whose field %s has the wrong type", wrongType.Field), reportIt)
		}
		return c.junk(line)
	}
	count := countEffects(req)
	if count > 1 {
		return c.fault(fmt.Sprintf("sent %d effects in one request, where the protocol allows one", count), reportIt)
	}
	if req.Done != nil {
		c.done = req.Done
		return nil
	}
	c.effects++
	if c.effects > c.limits.effects {
		return c.fault(fmt.Sprintf("asked for more than %d effects", c.limits.effects), "It may be in an endless loop. "+reportIt)
	}

	reply := protocol.Reply{Error: &protocol.Error{
		Code:    protocol.CodeUnsupported,
		Message: "this kpkg doesn't know the effect that the package asked for; upgrade kpkg",
	}}
	if count == 1 {
		var err error
		reply, err = c.answer(*req)
		if err != nil {
			return err
		}
	}
	encoded, err := bulkjson.Line(reply, 0)
	if err != nil {
		return fmt.Errorf("encode a reply to %s: %w", c.name, err)
	}
	select {
	case c.input <- encoded:
		return nil
	default:
		return c.fault("sent a request without reading its input", reportIt)
	}
}

// countEffects goes by reflection, so that a new effect needs no change here.
func countEffects(req *protocol.Request) (count int) {
	for _, field := range reflect.ValueOf(req).Elem().Fields() {
		if !field.IsZero() {
			count++
		}
	}
	return count
}
