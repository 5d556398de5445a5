package hooks

import (
	"bytes"
	"crypto/sha256"
	"time"
)

// maxTranscriptBytes bounds one transcript. A program that writes more is run again.
const maxTranscriptBytes = 16 << 20

// A transcript is a WASM program's side of a conversation. What a program writes follows from what it reads, so
// the transcript can stand in for it for as long as each message is the same as before.
//
// It ends before the turn in which the program looks at the time of day, sleeps, or draws randomness,
// since those must be done anew. Its fields are exported for encoding.
type transcript struct {
	// Seed and each turn's Clocks let a new instance take the same steps.
	Seed  [32]byte
	Turns []turn
}

// A turn is a message to the program, and all that it does before it reads the next one or exits.
type turn struct {
	Message [sha256.Size]byte
	// Clocks holds the readings of the monotonic clock, which a language's runtime takes for itself.
	Clocks []int64
	Output []chunk
}

type chunk struct {
	IsLog bool
	Data  []byte
}

// The sizes of what a turn holds, but for its output.
const turnBytes, clockBytes, chunkBytes = 80, 8, 32

func (t *transcript) size() (bytes int) {
	for _, turn := range t.Turns {
		bytes += turnBytes + clockBytes*len(turn.Clocks)
		for _, chunk := range turn.Output {
			bytes += chunkBytes + len(chunk.Data)
		}
	}
	return bytes
}

// play stands in for the program. If it meets a message for which it has no turn, it returns what an instance
// must catch up with. Otherwise the conversation has ended, and it returns nil.
func (t *transcript) play(s streams) *past {
	p := new(newPast())
	p.startUpSeed = t.Seed
	for i := 0; ; i++ {
		message := s.stdin.next()
		if message == nil {
			return nil
		}
		p.messages = append(p.messages, message)
		if i == len(t.Turns) || t.Turns[i].Message != sha256.Sum256(message) {
			return p
		}
		for _, reading := range t.Turns[i].Clocks {
			p.clocks, p.uptime = append(p.clocks, reading), time.Duration(reading)
		}
		for _, chunk := range t.Turns[i].Output {
			n, err := s.output(chunk.IsLog).Write(chunk.Data)
			if err != nil {
				return nil
			}
			p.written += n
		}
	}
}

// recorder writes the transcript of one instance.
type recorder struct {
	transcript
	// current is the turn under way. The first one starts with the instance, before its message.
	current        turn
	begun, stopped bool
	bytes          int
}

func newRecorder(seed [32]byte) recorder { return recorder{transcript: transcript{Seed: seed}} }

// stop ends the transcript before the current turn.
func (r *recorder) stop() { r.stopped, r.current = true, turn{} }

// fits reports whether the current turn may grow by so much.
func (r *recorder) fits(bytes int) bool {
	r.bytes += bytes
	if r.bytes > maxTranscriptBytes {
		r.stop()
	}
	return !r.stopped
}

// message starts a turn or, given nil for the end of the input or of the program, ends the transcript.
func (r *recorder) message(message []byte) {
	if r.begun && !r.stopped {
		r.Turns, r.current = append(r.Turns, r.current), turn{}
	}
	r.begun = true
	if message == nil {
		r.stop()
	}
	if r.fits(turnBytes) {
		r.current.Message = sha256.Sum256(message)
	}
}

func (r *recorder) clock(reading int64) {
	if r.fits(clockBytes) {
		r.current.Clocks = append(r.current.Clocks, reading)
	}
}

func (r *recorder) output(isLog bool, data []byte) {
	// A request that comes before the start message has been read would get its reply out of turn.
	if !r.begun && !isLog {
		r.stop()
	}
	if r.fits(chunkBytes + len(data)) {
		r.current.Output = append(r.current.Output, chunk{isLog, bytes.Clone(data)})
	}
}

// finish returns the transcript of an instance that has ended. Exited says that it did so by itself, and not in the midst of a turn.
func (r *recorder) finish(exited bool) *transcript {
	if exited {
		r.message(nil)
	}
	return &r.transcript
}
