// Package message helps to word messages.
package message

// Shorten cuts text to at most limit runes, the last of which is then an ellipsis.
func Shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}

// Reword returns an error that prints only text, and still wraps cause for errors.Is and errors.As.
func Reword(cause error, text string) error { return &rewordedError{text, cause} }

type rewordedError struct {
	text  string
	cause error
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.cause }
