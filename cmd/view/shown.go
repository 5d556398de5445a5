package view

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"kpkg.dev/kpkg/installer/event"
)

const (
	// causeMemory is how long a cause counts as shown. The agent runs for months, and may well meet it again.
	causeMemory = time.Hour
	// logMemory is how many of the latest lines of logs count as shown.
	logMemory = 200
	// logQuote starts each line of a log that a warning or an error quotes.
	logQuote = "\n  | "
)

// Shown remembers the causes of failure and the logs that progress has printed, so that each prints once.
// It works on text, since an error that passes through a package's program keeps nothing else.
// Its zero value is ready, and it is safe for concurrent use.
type Shown struct {
	mu     sync.Mutex
	causes map[instanceCause]time.Time
	log    []string
}

type instanceCause struct {
	instance string
	event.Cause
}

// Note returns what is new in an event that is about to be printed, and false if nothing is.
func (s *Shown) Note(e event.Event, now time.Time) (event.Event, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Kind == event.Log {
		s.noteLog(e.Text)
	}
	if e.Cause.Gist == "" {
		return e, true
	}
	s.forgetOld(now)
	cause, parts := instanceCause{e.Instance, e.Cause}, strings.Split(e.Text, logQuote)
	log := parts[1:]
	if _, repeated := s.causes[cause]; repeated {
		log = s.unseen(log)
		if len(log) == 0 {
			return e, false
		}
		e.Text = e.Cause.Object + " has logged:" + logQuote + strings.Join(log, logQuote)
	}
	if s.causes == nil {
		s.causes = map[instanceCause]time.Time{}
	}
	s.causes[cause] = now
	s.noteLog(log...)
	return e, true
}

// Abridge returns an error's text with a pointer in the place of each cause that has been shown, and without the lines of logs that have.
func (s *Shown) Abridge(text string, now time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetOld(now)
	for cause := range s.causes {
		// A Job's or a hook's verdict may come between the object and its pod's trouble.
		repeat := regexp.MustCompile(`(?m)(` + literal(cause.Object) + `(?::? failed(?:: .*?)??)?)[:;] (?:pod \S+: )?` + literal(cause.Gist) + `(?:: .*|$)`)
		pointer := ", for the reason above"
		if cause.Image != "" {
			pointer += " (image " + cause.Image + ")"
		}
		text = repeat.ReplaceAllString(text, "${1}"+strings.ReplaceAll(pointer, "$", "$$"))
	}
	return quotedLog.ReplaceAllStringFunc(text, func(quote string) string {
		rest := s.unseen(strings.Split(quote, logQuote)[1:])
		return strings.Join(append([]string{""}, rest...), logQuote)
	})
}

// literal returns a pattern for a text, which need not be valid UTF-8.
func literal(text string) string { return regexp.QuoteMeta(string([]rune(text))) }

var (
	quotedLog = regexp.MustCompile(`(?:` + regexp.QuoteMeta(logQuote) + `.*)+`)
	// clockTime matches what differs between two runs of a container that fails in the same way.
	clockTime = regexp.MustCompile(`\d\d:\d\d:\d\d(?:[.,]\d+)?`)
)

func logKey(line string) string { return clockTime.ReplaceAllString(strings.TrimSpace(line), "") }

func (s *Shown) noteLog(lines ...string) {
	for _, line := range lines {
		s.log = append(s.log, logKey(line))
	}
	s.log = s.log[max(0, len(s.log)-logMemory):]
}

// unseen returns a log from its first line that has not been shown, so that what is left has no holes.
func (s *Shown) unseen(log []string) []string {
	for len(log) > 0 && slices.Contains(s.log, logKey(log[0])) {
		log = log[1:]
	}
	return log
}

func (s *Shown) forgetOld(now time.Time) {
	maps.DeleteFunc(s.causes, func(_ instanceCause, shown time.Time) bool { return now.Sub(shown) > causeMemory })
}
