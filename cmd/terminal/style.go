package terminal

// Styled is text with an SGR code.
type Styled struct{ code, Text string }

func (s Styled) String() string { return s.Text }

// Bold is for names and headings.
func Bold(text string) Styled { return Styled{"1", text} }

// Dim is for remarks.
func Dim(text string) Styled { return Styled{"2", text} }

// Red is for failures and deletions.
func Red(text string) Styled { return Styled{"31", text} }

// Green is for successes and additions.
func Green(text string) Styled { return Styled{"32", text} }

// Yellow is for warnings and edits.
func Yellow(text string) Styled { return Styled{"33", text} }

// Cyan is for work in progress.
func Cyan(text string) Styled { return Styled{"36", text} }
