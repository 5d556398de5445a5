package secret

import "testing"

func TestMasksTheSpellingsThatTemplatesGive(t *testing.T) {
	var r Redactor
	r.Add("84736251", "it's: #here", "a<b>\"c", "postgres://u:long-password@db/x", "12.50")
	for text, want := range map[string]string{
		`pin: "8.4736251e+07"`: `pin: "***"`, `a: 'it''s: #here'`: `a: '***'`, `b: "a<b>\"c"`: `b: "***"`, "u:long-password": "u:***", "12.5 of 84": "12.5 of 84",
	} {
		if got := r.Text(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}
