package terminal

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// FramePeriod is the time between two frames of a footer.
const FramePeriod = 100 * time.Millisecond

// FooterContent is what a [Footer] draws. Its methods are called with the footer's lock held.
type FooterContent interface {
	// Empty reports whether there is nothing to draw.
	Empty() bool
	// Frame returns at least one line and at most height, none wider than width.
	Frame(now time.Time, width, height int) [][]Styled
}

// Footer keeps live content drawn below the last line of a terminal, while all other output scrolls above it.
//
// Between frames the cursor rests on an empty line above the content, so erasing needs no count of
// lines. A count would be wrong once the terminal had rewrapped them, or the user had pressed Enter.
type Footer struct {
	screen *Screen

	mu      sync.Mutex
	content FooterContent
	// drawn is the frame that is on the terminal.
	drawn string
	// asking says that the cursor is in the middle of a line, as after a question.
	asking bool
	// suspended counts the programs to which the terminal has been left.
	suspended int
	// retired says that there are no more frames.
	retired bool
	// next is set while a frame is due.
	next *time.Timer
	// catchStops is called before the first frame. Until then Ctrl-Z has nothing to garble.
	catchStops sync.Once
}

// NewFooter draws content on stderr, which must be a terminal. Both streams then write above it.
func NewFooter(stdout, stderr *Screen, content FooterContent) *Footer {
	f := &Footer{screen: stderr, content: content}
	stderr.footer = f
	if stdout.Terminal {
		stdout.footer = f
	}
	return f
}

// Update calls change, which may alter the content, and prints the lines that it returns above the footer.
func (f *Footer) Update(change func() [][]Styled) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if lines := change(); len(lines) > 0 {
		f.show("")
		f.screen.put(f.join(lines) + "\n")
	}
	if f.content.Empty() {
		f.show("")
	} else if f.next == nil && !f.retired {
		f.catchStops.Do(func() { aroundStops(f.clearForShell) })
		f.next = time.AfterFunc(FramePeriod, f.tick)
	}
}

func (f *Footer) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retired || f.content.Empty() {
		f.next = nil
		return
	}
	f.next.Reset(FramePeriod)
	if f.asking || f.suspended > 0 {
		return
	}
	width, height := f.screen.Size()
	// Half the height leaves room for the logs, and for the frame itself to be rewrapped.
	lines := f.content.Frame(time.Now(), width-1, max(height/2, 1))
	// With wrapping off, a line of wide characters can't take two rows.
	f.show(fmt.Sprintf("\x1b[?7l\n%s\x1b[?7h\r\x1b[%dA", f.join(lines), len(lines)))
}

// above writes text, to either stream, where the footer was.
func (f *Footer) above(stream *Screen, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	frame := f.drawn
	f.show("")
	stream.put(text)
	f.asking = !strings.HasSuffix(text, "\n")
	if !f.asking {
		f.show(frame)
	}
}

// Answered says that the user has ended the line of a question.
func (f *Footer) Answered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asking = false
}

// Suspend erases the footer, and draws no frame until resume is called, so that another program can use the terminal.
func (f *Footer) Suspend() (resume func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	frame := f.drawn
	f.show("")
	f.suspended++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.suspended--
		shows := f.suspended == 0 && !f.asking && !f.retired
		if shows && !f.content.Empty() {
			f.show(frame)
		}
	}
}

// clearForShell is Suspend for a process that is about to stop.
func (f *Footer) clearForShell() (resume func()) {
	f.mu.Lock()
	if f.drawn != "" {
		// Ctrl-Z discards output that is on its way, which may be the end of a frame. And a script that runs kpkg stops
		// first, so the shell may be back already: the start of the cursor's line is then its prompt.
		f.screen.put("\x1b[?7h\x1b[J")
	}
	f.mu.Unlock()
	return f.Suspend()
}

// Retire erases the footer for good, so that nothing is left below the prompt if the process is killed.
func (f *Footer) Retire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.show("")
	f.retired = true
}

// Behind reports whether kpkg is a background job, which must not erase what the user is typing.
func (f *Footer) Behind() bool { return inBackground(f.screen.writer.(*os.File)) }

func (f *Footer) show(frame string) {
	if f.Behind() {
		f.drawn = ""
	} else if frame != f.drawn {
		f.drawn = frame
		f.screen.put("\r\x1b[J" + frame)
	}
}

func (f *Footer) join(lines [][]Styled) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		for _, part := range line {
			texts[i] += f.screen.render(part)
		}
	}
	return strings.Join(texts, "\n")
}
