package message

import "testing"

func TestSuggest(t *testing.T) {
	for word, want := range map[string]string{"replcias": "replicas", "Host": "host", "postgres": "postgresql", "zebra": "", "x": "", "wbe": "web", "bew": ""} {
		if got := Suggest(word, []string{"replicas", "host", "postgresql", "web"}); got != want {
			t.Errorf("Suggest(%q) = %q, want %q", word, got, want)
		}
	}
}
