package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// maxLogLine is the length at which a line is broken in two.
const maxLogLine = 1 << 20

// LogRequest selects logs.
type LogRequest struct {
	Choice
	// Previous asks for the run before each container's last restart.
	Previous bool
	// Tail, unless negative, is the number of last lines of each container.
	Tail int64
	// Since, unless zero, is the greatest age of a line.
	Since time.Duration
}

// Source is a container that has a log.
type Source struct{ Pod, Container string }

func (s Source) String() string { return s.Pod + "/" + s.Container }

// Line is a line of a log, with its secrets masked.
type Line struct {
	Source Source
	Time   time.Time
	Text   string
}

// LogSink takes logs. Its methods may be called side by side.
type LogSink interface {
	// Expect announces a source, before its first line. All that exist at the start come before any line.
	Expect(Source)
	Line(Line)
}

// Logs passes on the logs that the instance's containers have now, one after another, oldest pod first.
// One that can't be read stops no other.
func (a *App) Logs(ctx context.Context, request LogRequest, sink LogSink) error {
	pods, err := a.prepareLogs(ctx)
	if err != nil {
		return err
	}
	pods, err = a.choose(ctx, pods, request.Choice)
	if err != nil {
		return err
	}
	a.warnOfLost(ctx, request.Choice)
	var readers []*logReader
	for _, pod := range pods {
		for _, container := range request.containersOf(pod) {
			status := pod.status(container)
			switch {
			case request.Previous && status.LastTerminationState.Terminated == nil:
			case hasLog(status):
				readers = append(readers, a.newLogReader(pod, container, sink))
			default:
				a.warnOfNoLog(pod, container)
			}
		}
	}
	switch {
	case len(readers) == 0 && request.Previous:
		return fmt.Errorf("there is no previous log, as no container of %s has restarted", a.Name())
	case len(readers) == 0:
		return fmt.Errorf("there is no log yet, as no container of %s has started\nTo wait for one, add -f", a.Name())
	}
	var failures []error
	for _, reader := range readers {
		err := reader.read(ctx, cluster.LogQuery{Previous: request.Previous, Tail: request.Tail, Since: request.Since})
		if isFatal(ctx, err) {
			return err
		}
		if err != nil && !apierrors.IsNotFound(err) {
			failures = append(failures, fmt.Errorf("can't read the log of %s: %w", reader.source, err))
		}
	}
	return a.Store.Redactor.Error(errors.Join(failures...))
}

// prepareLogs tells the redactor what the pods may print, and returns them.
func (a *App) prepareLogs(ctx context.Context) ([]Pod, error) {
	if err := a.learnSecrets(ctx); err != nil {
		return nil, err
	}
	return a.Pods(ctx)
}

func (a *App) learnSecrets(ctx context.Context) error {
	redactor := a.Store.Redactor
	secrets, err := a.Objects(ctx, object.Secrets)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, secret := range secrets {
		redactor.AddSecret(secret, false)
	}
	// A pod goes on using, and its log on holding, what an upgrade has replaced.
	record := a.Instance.Record
	for _, revision := range record.Revisions {
		rel := a.Instance.Latest
		if revision.Number != record.Latest().Number {
			rel, err = a.Store.Release(ctx, record, &revision)
			if err != nil {
				return err
			}
		}
		if err := rel.AddSecretsTo(redactor); err != nil {
			return err
		}
	}
	if rel := a.Instance.Active(); rel != nil {
		return a.Instance.LearnSecrets(ctx, a.Client, rel, redactor)
	}
	return nil
}

// learnSecretsOf tells the redactor the passwords that a pod takes from Secrets, such as its provider's, or one that is newer than this command.
func (a *App) learnSecretsOf(ctx context.Context, pod *corev1.Pod) {
	for _, reference := range object.PodReferences(&pod.Spec) {
		if reference.Kind != object.KindSecret || reference.Pull {
			continue
		}
		// One that is missing or forbidden can't be masked.
		if secret, _ := cluster.GetByID(ctx, a.Client, object.Secrets.ID(pod.Namespace, reference.Name)); secret != nil {
			a.Store.Redactor.AddSecret(secret, false)
		}
	}
}

func (c Choice) containersOf(pod Pod) []string {
	if c.Container != "" {
		return []string{c.Container}
	}
	return pod.ContainerNames()
}

// hasLog is true of a container that waits to be restarted too: the kubelet then serves the log of its last run.
func hasLog(status corev1.ContainerStatus) bool {
	return status.State.Running != nil || status.State.Terminated != nil || status.LastTerminationState.Terminated != nil
}

func (a *App) warnOfNoLog(pod Pod, container string) {
	a.Report.Warn(a.Name(), fmt.Sprintf("%s has not started: %s", Source{pod.Name, container}, pod.whyNotRunning(container)))
}

// isFatal reports whether a failure to read one log would be that of all.
func isFatal(ctx context.Context, err error) bool {
	return err != nil && (cluster.Interrupted(ctx, err) || apierrors.IsForbidden(err))
}

// logReader passes on each line of one container once, however often its log is opened.
type logReader struct {
	app    *App
	pod    *corev1.Pod
	source Source
	emit   func(Line)
	// last is the latest time of a line so far, and atLast counts the lines of that time.
	last   time.Time
	atLast int
}

func (a *App) newLogReader(pod Pod, container string, sink LogSink) *logReader {
	source := Source{pod.Name, container}
	sink.Expect(source)
	return &logReader{app: a, pod: pod.Pod, source: source, emit: sink.Line}
}

// read goes on from the last line, if there has been one.
func (r *logReader) read(ctx context.Context, query cluster.LogQuery) error {
	query.Container = r.source.Container
	if r.last.IsZero() {
		r.app.learnSecretsOf(ctx, r.pod)
	} else {
		query.From, query.Tail = r.last, -1
	}
	log, err := r.app.Client.OpenLog(ctx, r.pod, query)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	catchingUp, toSkip := !r.last.IsZero(), r.atLast
	return scanLog(log, func(at time.Time, text string) {
		if catchingUp && at.Before(r.last) {
			return
		}
		if catchingUp && at.Equal(r.last) && toSkip > 0 {
			toSkip--
			return
		}
		catchingUp = false
		if at.After(r.last) {
			r.last, r.atLast = at, 0
		}
		if at.Equal(r.last) {
			r.atLast++
		}
		r.emit(Line{Source: r.source, Time: at, Text: r.app.Store.Redactor.Text(text)})
	})
}

// scanLog splits a log into lines. It drops a last one that an error has cut short.
func scanLog(log io.Reader, line func(at time.Time, text string)) error {
	var at time.Time
	var text []byte
	continued := false
	for reader := bufio.NewReader(log); ; {
		piece, err := reader.ReadSlice('\n')
		text = append(text, piece...)
		unfinished, ended := errors.Is(err, bufio.ErrBufferFull), errors.Is(err, io.EOF)
		switch {
		case unfinished && len(text) < maxLogLine:
			continue
		case ended && len(text) == 0:
			return nil
		case err != nil && !unfinished && !ended:
			return err
		}
		content := strings.TrimRight(string(text), "\r\n")
		if !continued {
			stamp, rest, _ := strings.Cut(content, " ")
			stamped, err := time.Parse(time.RFC3339Nano, stamp)
			if err != nil {
				// The kubelet has sent its status by then, and so writes its errors into the log.
				return errors.New(content)
			}
			at, content = stamped, rest
		}
		line(at, content)
		text, continued = text[:0], unfinished
	}
}
