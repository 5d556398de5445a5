package cmd

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

const framePeriod = 100 * time.Millisecond

// footer keeps a [board] drawn below the last line of a terminal, while all other output scrolls above it.
//
// Between frames the cursor rests on an empty line above the board, so erasing needs no count of
// lines. A count would be wrong once the terminal had rewrapped them, or the user had pressed Enter.
type footer struct {
	screen *screen

	mu    sync.Mutex
	board board
	// drawn is the frame that is on the terminal.
	drawn string
	// asking says that the cursor is in the middle of a line, as after a question.
	asking bool
	// retired says that there are no more frames.
	retired bool
	// next is set while a frame is due.
	next *time.Timer
}

// update changes the board. The lines that change returns are printed for good.
func (f *footer) update(change func(*board) [][]styled) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if lines := change(&f.board); len(lines) > 0 {
		f.show("")
		f.screen.put(f.join(lines) + "\n")
	}
	if f.board.empty() {
		f.show("")
	} else if f.next == nil && !f.retired {
		f.next = time.AfterFunc(framePeriod, f.tick)
	}
}

func (f *footer) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retired || f.board.empty() {
		f.next = nil
		return
	}
	f.next.Reset(framePeriod)
	if f.asking {
		return
	}
	width, height := f.screen.size()
	// Half the height leaves room for the logs, and for the frame itself to be rewrapped.
	lines := f.board.frame(time.Now(), width-1, max(height/2, 1))
	// With wrapping off, a line of wide characters can't take two rows.
	f.show(fmt.Sprintf("\x1b[?7l\n%s\x1b[?7h\r\x1b[%dA", f.join(lines), len(lines)))
}

// above writes text, to either stream, where the board was.
func (f *footer) above(stream *screen, text string) {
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

// answered says that the user has ended the line of a question.
func (f *footer) answered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asking = false
}

// retire erases the board for good, so that nothing is left below the prompt if the process is killed.
func (f *footer) retire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.show("")
	f.retired = true
}

// behind reports whether kpkg is a background job, which must not erase what the user is typing.
func (f *footer) behind() bool { return inBackground(f.screen.writer.(*os.File)) }

func (f *footer) show(frame string) {
	if f.behind() {
		f.drawn = ""
	} else if frame != f.drawn {
		f.drawn = frame
		f.screen.put("\r\x1b[J" + frame)
	}
}

func (f *footer) join(lines [][]styled) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		for _, part := range line {
			texts[i] += f.screen.render(part)
		}
	}
	return strings.Join(texts, "\n")
}
