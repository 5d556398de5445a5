package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kpkg.dev/kpkg/cmd/terminal"
)

// ReadSecret reads a key or a password, and refuses one that is implausibly large.
func ReadSecret(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxSecretBytes+1))
	if len(data) > maxSecretBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxSecretBytes>>10)
	}
	return data, err
}

// AskHidden reads a line without echo. Standard input must be a terminal.
func (a *App) AskHidden(ctx context.Context, prompt string) ([]byte, error) {
	fd := int(a.Stdin.(*os.File).Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	a.Err.Print(prompt, ": ")
	defer a.Err.Line()
	var answer []byte
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), term.Restore(fd, before))
	}
}

// Confirm asks the user.
func (a *App) Confirm(ctx context.Context) error {
	if a.outputError() != nil {
		return errPlanNotShown
	}
	if !terminal.IsTerminal(a.Stdin) {
		return errors.New("standard input is not a terminal to ask on, and there is no -y, so nothing was changed\nAdd -y to go ahead without the question, or --dry-run only to look")
	}
	a.Err.Print("Is this ok [y/N]: ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.Stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if a.footer != nil {
			a.footer.Answered()
		}
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.Err.Line()
	}
	return errDeclined
}

// Password reads a password from standard input, or else asks for it.
func (a *App) Password(ctx context.Context, fromStdin bool) (string, error) {
	if !fromStdin && !terminal.IsTerminal(a.Stdin) {
		return "", Usagef("there is no terminal to ask for the password on: give it on standard input, with --password-stdin")
	}
	var data []byte
	var err error
	if fromStdin {
		data, err = ReadSecret(transform.NewReader(a.Stdin, unicode.BOMOverride(transform.Nop)))
	} else {
		data, err = a.AskHidden(ctx, "Password")
	}
	if err != nil {
		return "", fmt.Errorf("can't read the password: %w", err)
	}
	password := strings.TrimRight(string(data), "\r\n")
	if password == "" {
		return "", errors.New("the password is empty, so nothing was stored")
	}
	return password, nil
}
