// This program speaks the protocol without the SDK. The instance's name picks how it behaves.
package main

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
)

var stdin = bufio.NewReader(os.Stdin)

func ask(request string) string {
	fmt.Println(request)
	reply, _ := stdin.ReadString('\n')
	return strings.TrimSpace(reply)
}

func note(text string) string {
	quoted, _ := json.Marshal(text)
	return ask(`{"note":{"text":` + string(quoted) + `}}`)
}

func main() {
	line, _ := stdin.ReadBytes('\n')
	var start struct{ Entry, Name string }
	if err := json.Unmarshal(line, &start); err != nil {
		panic(err)
	}
	if start.Entry == "describe" {
		start.Name = strings.TrimPrefix(os.Args[0], "kpkg-")
	}
	switch start.Name {
	case "echo":
		fmt.Fprint(os.Stderr, "first\n\x1b[2Jsecond\nunfinished")
		note(note(strings.TrimSpace(string(line))))
	case "fail":
		fmt.Println(`{"done":{"error":"no luck"}}`)
		return
	case "newer":
		fmt.Println(`{"done":{"description":{"protocol":2}}}`)
		return
	case "unknown":
		note(ask(`{"teleport":{}}`))
	case "senses":
		_, err := os.ReadDir("/")
		note(rand.Text())
		note(time.Now().Format(time.RFC3339))
		note(strings.Join(os.Environ(), " "))
		note(fmt.Sprint(err == nil))
	case "busy":
		// It tells what it sensed, works until the host lets it go, and tells it again.
		sensed := fmt.Sprint(rand.Text(), time.Now().UnixNano(), note("hello"))
		fmt.Fprintln(os.Stderr, "working")
		for round := 0; !strings.Contains(note(fmt.Sprint(round, " ", sensed)), "enough"); round++ {
			time.Sleep(5 * time.Millisecond)
		}
		note(sensed)
	case "relay":
		// It passes each reply on, with an order that depends on the runtime's seed.
		order := ""
		for letter := range map[rune]bool{'a': true, 'b': true, 'c': true, 'd': true, 'e': true, 'f': true, 'g': true} {
			order += string(letter)
		}
		for reply, round := "", 0; round < 3; round++ {
			fmt.Fprintln(os.Stderr, "round", round)
			reply = note(order + " " + reply)
		}
	case "clock":
		note("first")
		note(fmt.Sprint(time.Now().UnixNano()))
	case "dice":
		note("first")
		note(rand.Text())
	case "nap":
		note("first")
		time.Sleep(time.Second)
		note("second")
	case "panic":
		fmt.Fprintln(os.Stderr, "all is well")
		panic("out of cheese")
	case "loop":
		for {
		}
	case "sleep":
		note("sleeping")
		time.Sleep(time.Hour)
	case "stuck":
		_, _ = stdin.ReadByte()
	case "junk":
		ask("hello \x1b[31mworld")
	case "unterminated":
		fmt.Print("hello")
		return
	case "mistyped":
		ask(`{"note":{"text":7}}`)
	case "double":
		ask(`{"facts":{},"note":{"text":""}}`)
	case "quit":
		fmt.Fprintln(os.Stderr, "giving up")
		os.Exit(7)
	case "silent":
		return
	case "linger":
		fmt.Println(`{"done":{}}`)
		time.Sleep(time.Hour)
	case "hog":
		var kept [][]byte
		for {
			kept = append(kept, make([]byte, 300<<20))
		}
	case "chatty":
		for {
			note("again")
		}
	case "shout":
		for text := strings.Repeat("a", 4096); ; {
			fmt.Fprintln(os.Stderr, text)
		}
	case "flood":
		for text := strings.Repeat("a", 4096); ; {
			fmt.Print(text)
		}
	}
	fmt.Println(`{"done":{"description":{"protocol":1,"images":["busybox:1.35"]}}}`)
}
