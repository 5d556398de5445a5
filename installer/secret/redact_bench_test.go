package secret

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

const logLine = `2026-03-04T10:11:12.123Z INFO request completed method=GET path=/api/v1/orders/84213 status=200 duration=12ms trace=4bf92f3577b34da6a3ce929d0e0e4736`

func randomText(random *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

// benchmarkSecrets returns passwords, or in turn PEM keys, configuration files and base64 of the given size.
func benchmarkSecrets(count, size int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	secrets := make([]string, count)
	for i := range secrets {
		var text strings.Builder
		switch {
		case size < 100:
			text.WriteString(randomText(random, lettersAndDigits, size))
		case i%3 == 0:
			text.WriteString("-----BEGIN PRIVATE KEY-----\n")
			for text.Len() < size-100 {
				text.WriteString(randomText(random, lettersAndDigits+"+/", 64) + "\n")
			}
			text.WriteString("-----END PRIVATE KEY-----\n")
		case i%3 == 1:
			for n := 0; text.Len() < size-100; n++ {
				fmt.Fprintf(&text, "- host: db%d.example.com\n  timeout: 30s\n  password: %s\n", n, randomText(random, lettersAndDigits, 20))
			}
		default:
			text.WriteString(base64.StdEncoding.EncodeToString([]byte(randomText(random, "\x00\x01\x80\xff"+lettersAndDigits, size/4*3))))
		}
		secrets[i] = text.String()
	}
	return secrets
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkRedactor measures learning secrets, with the memory that stays in use beside them, and then masking a line of a log.
func BenchmarkRedactor(b *testing.B) {
	for _, c := range []struct{ count, size int }{{20, 24}, {5000, 24}, {2000, 2 << 10}, {2000, 64 << 10}} {
		b.Run(fmt.Sprintf("%dx%d", c.count, c.size), func(b *testing.B) {
			secrets := benchmarkSecrets(c.count, c.size)
			learn := func() *Redactor {
				r := &Redactor{}
				r.Add(secrets...)
				r.Text(logLine)
				return r
			}
			var r *Redactor
			b.Run("learn", func(b *testing.B) {
				before := heapInUse()
				for b.Loop() {
					r = learn()
				}
				b.ReportMetric(heapInUse()-before, "MB-held")
			})
			b.Run("line", func(b *testing.B) {
				if r == nil {
					r = learn()
				}
				for b.Loop() {
					r.Text(logLine)
				}
			})
		})
	}
}
