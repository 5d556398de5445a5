package archive

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newIdentity(t testing.TB) (*age.X25519Identity, Key) {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	var key Key
	must(t, key.AddIdentities([]byte(identity.String())))
	return identity, key
}

// sample spans several of age's chunks.
func sample(t *testing.T, key Key) (file, data []byte) {
	data = make([]byte, 200<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	var out bytes.Buffer
	must(t, write(&out, key, func(w *Writer) error { return errors.Join(w.AddBytes("data", data), w.AddBytes("empty", nil)) }))
	return out.Bytes(), data
}

func check(file []byte, key Key) error {
	r, err := Open(bytes.NewReader(file), int64(len(file)), key)
	if err != nil {
		return err
	}
	return r.Verify(io.Discard)
}

func TestRoundTrip(t *testing.T) {
	key, err := Passphrase("correct horse")
	must(t, err)
	file, data := sample(t, key)
	r, err := Open(bytes.NewReader(file), int64(len(file)), key)
	must(t, err)
	for name, want := range map[string][]byte{"empty": nil, "data": data} {
		if got, err := r.ReadBytes(name, 1<<20); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s has %d bytes, want %d: %v", name, len(got), len(want), err)
		}
	}
	if _, err := r.ReadBytes("data", 1000); err == nil {
		t.Error("an entry past the limit was read")
	}
}

func TestAnyCutOrChangeIsRefused(t *testing.T) {
	_, key := newIdentity(t)
	file, _ := sample(t, key)
	must(t, check(file, key))
	random := rand.New(rand.NewPCG(1, 2))
	const chunk = 64<<10 + 16
	lastChunk := len(file) - (len(file)-bytes.Index(file, []byte("\n--- "))-49-16)%chunk
	places := []int{0, 1, 30, lastChunk, lastChunk - chunk, len(file) - 1}
	for range 100 {
		places = append(places, random.IntN(len(file)))
	}
	for _, at := range places {
		if err := check(file[:at], key); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at %d: got %v", at, err)
		}
		changed := bytes.Clone(file)
		changed[at] ^= 1
		if check(changed, key) == nil {
			t.Errorf("a change at %d was accepted", at)
		}
	}
	if err := check(append(file, 0), key); !errors.Is(err, ErrDamaged) {
		t.Errorf("with a byte more: got %v", err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	identity, key := newIdentity(t)
	_, other := newIdentity(t)
	file, _ := sample(t, key)
	if err := check(file, other); !errors.Is(err, ErrWrongKey) {
		t.Errorf("with another key: got %v", err)
	}
	var letter bytes.Buffer
	w, err := age.Encrypt(&letter, identity.Recipient())
	must(t, err)
	must(t, w.Close())
	for _, foreign := range [][]byte{[]byte("apiVersion: v1"), letter.Bytes()} {
		if err := check(foreign, key); !errors.Is(err, ErrNotArchive) {
			t.Errorf("%.20q: got %v", foreign, err)
		}
	}
}

func TestAFailedEntryLeavesNoArchive(t *testing.T) {
	_, key := newIdentity(t)
	broken := errors.New("the dump failed")
	var out bytes.Buffer
	err := write(&out, key, func(w *Writer) error {
		_ = w.Add("data", func(io.Writer) error { return broken }) // as a program that ignores it would
		return nil
	})
	if !errors.Is(err, broken) || check(out.Bytes(), key) == nil {
		t.Errorf("got %v, and an archive that opens: %t", err, check(out.Bytes(), key) == nil)
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	identity, key := newIdentity(t)
	file, _ := sample(t, key)
	clean := "# created: today\n" + identity.String() + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n"), utf16} {
		var read Key
		must(t, read.AddIdentities([]byte(text)))
		must(t, check(file, read))
	}
	for _, err := range []error{new(Key).AddRecipients([]byte(clean)), new(Key).AddIdentities([]byte(identity.String() + "X"))} {
		if err == nil || strings.Contains(err.Error(), identity.String()[20:]) {
			t.Errorf("got %v, want a refusal that doesn't quote the key", err)
		}
	}
}

func write(out io.Writer, key Key, fill func(*Writer) error) error {
	begun, err := Begin(key)
	if err != nil {
		return err
	}
	return begun.Write(out, fill)
}

// droppedSource fails once it is told to, as a connection does that the server has closed.
type droppedSource struct {
	io.ReaderAt
	failure error
}

func (s *droppedSource) ReadAt(p []byte, offset int64) (int, error) {
	if s.failure != nil {
		return 0, s.failure
	}
	return s.ReaderAt.ReadAt(p, offset)
}

func TestADroppedConnectionIsNeitherAnEndNorDamage(t *testing.T) {
	_, key := newIdentity(t)
	file, _ := sample(t, key)
	dropped := &url.Error{Op: "Get", URL: "s3://backups/shop.backup", Err: io.EOF}
	source := &droppedSource{bytes.NewReader(file), dropped}
	if _, err := Open(source, int64(len(file)), key); !errors.Is(err, dropped) {
		t.Errorf("opening: got %v", err)
	}
	source.failure = nil
	r, err := Open(source, int64(len(file)), key)
	must(t, err)
	source.failure = dropped
	if err := r.Verify(io.Discard); !errors.Is(err, dropped) {
		t.Errorf("verifying: got %v", err)
	}
}
