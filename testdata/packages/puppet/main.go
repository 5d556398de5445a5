// This package does what its settings say, so that a script can stage any effect.
package main

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const image = "busybox:1.35"

type config struct {
	Install   []move `json:"install"`
	Uninstall []move `json:"uninstall"`
	Undo      []move `json:"undo"`
	Check     []move `json:"check"`
	Act       []move `json:"act"`
	Bind      []move `json:"bind"`
	Unbind    []move `json:"unbind"`
	Token     string `json:"token" secret:"true"`
	Given     string `json:"given" secretName:"true"`
	Word      string `json:"word"`
}

// move is one effect. Its texts may hold $NAME, $VERSION, $WORD, $TOKEN, $RANDOM, $NOW,
// $DEPENDENT, $PURGE, $PASSWORD (a generated secret), $STEP (the one being undone) and $LAST (the last output).
type move struct {
	// Step makes the move a step. In Undo it names the step that the move is for.
	Step string `json:"step"`
	// Before limits the move to upgrades that reach this version.
	Before string `json:"before"`
	// On is the target: "APIVERSION KIND NAME", with an optional NAMESPACE.
	On string `json:"on"`

	Apply    string `json:"apply"`
	Server   string `json:"server"`
	Job      string `json:"job"`
	Exec     string `json:"exec"`
	Stdin    string `json:"stdin"`
	HTTP     string `json:"http"`
	Patch    string `json:"patch"`
	Read     string `json:"read"`
	WaitFor  string `json:"waitFor"`
	Delete   bool   `json:"delete"`
	Wait     bool   `json:"wait"`
	Renew    bool   `json:"renew"`
	Replaced bool   `json:"replaced"`
	Note     string `json:"note"`
	NoReturn string `json:"noReturn"`
	Fail     string `json:"fail"`
	// Export publishes a text, and Use makes that of a dependency the last output.
	Export string `json:"export"`
	Use    string `json:"use"`
	// Need binds to a dependency, whatever that exports.
	Need string `json:"need"`
}

type puppet struct {
	*sdk.Context
	config
	undoing string
	binding sdk.Binding
	last    func() string
}

func main() {
	play := func(moves func(config) []move) func(*sdk.Context, config) error {
		return func(c *sdk.Context, cfg config) error { return (&puppet{Context: c, config: cfg}).play(moves(cfg)) }
	}
	serve := func(moves func(config) []move) func(*sdk.Context, config, sdk.Binding) error {
		return func(c *sdk.Context, cfg config, b sdk.Binding) error {
			return (&puppet{Context: c, config: cfg, binding: b}).play(moves(cfg))
		}
	}
	sdk.Main(sdk.Package[config]{
		Images:    []string{image},
		Install:   play(func(cfg config) []move { return cfg.Install }),
		Uninstall: play(func(cfg config) []move { return cfg.Uninstall }),
		Check:     play(func(cfg config) []move { return cfg.Check }),
		Undo:      undo,
		Bind:      serve(func(cfg config) []move { return cfg.Bind }),
		Unbind:    serve(func(cfg config) []move { return cfg.Unbind }),
		Actions: []sdk.Action[config]{
			{Name: "act", Summary: "Do what the act setting says", Run: act},
			{Name: "look", Summary: "Do the same, outside a transaction", Run: act, ReadOnly: true},
		},
	})
}

func act(c *sdk.Context, cfg config, args []string) error {
	cfg.Word = cmp.Or(strings.Join(args, " "), cfg.Word)
	return (&puppet{Context: c, config: cfg}).play(cfg.Act)
}

func undo(c *sdk.Context, cfg config, step sdk.UndoStep) error {
	var result string
	err := cmp.Or(step.Result(&result), sdk.ErrUnhandled)
	p := &puppet{Context: c, config: cfg, undoing: step.Name, last: func() string { return result }}
	for _, m := range cfg.Undo {
		if m.Step == step.Name {
			if err = p.make(m); err != nil {
				break
			}
		}
	}
	return err
}

func (p *puppet) play(moves []move) error {
	for _, m := range moves {
		var err error
		switch {
		case m.Before != "" && (!p.From.Before(m.Before) || sdk.CompareVersions(p.Version, m.Before) < 0):
		case m.Step == "":
			err = p.make(m)
		default:
			_, err = sdk.StepResult(p.Context, p.expand(m.Step), func() (string, error) { return "result-" + p.Version, p.make(m) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *puppet) expand(text string) string {
	if strings.Contains(text, "$PASSWORD") {
		reference, _ := p.Secret("password") // a failure ends the run
		text = strings.ReplaceAll(text, "$PASSWORD", reference)
	}
	if strings.Contains(text, "$NOW") {
		text = strings.ReplaceAll(text, "$NOW", strconv.FormatInt(time.Now().UnixNano(), 36))
	}
	if strings.Contains(text, "$LAST") {
		text = strings.ReplaceAll(text, "$LAST", strings.TrimSpace(p.last()))
	}
	return strings.NewReplacer("$NAME", p.Name, "$VERSION", p.Version, "$WORD", p.Word, "$TOKEN", p.Token, "$STEP", p.undoing,
		"$DEPENDENT", p.binding.Dependent, "$PURGE", strconv.FormatBool(p.binding.Purge),
		"$RANDOM", strconv.FormatUint(rand.Uint64(), 36)).Replace(text)
}

func (p *puppet) make(m move) error {
	on := append(strings.Fields(p.expand(m.On)), "", "", "", "")
	target := sdk.Ref{APIVersion: on[0], Kind: on[1], Name: on[2], Namespace: on[3]}
	keep := func(result sdk.Result, err error) error {
		p.last = result.Text
		return err
	}
	switch {
	case m.Apply != "":
		return p.Apply(sdk.YAML(p.expand(m.Apply)))
	case m.Server != "":
		app := kube.NewDeployment(p.Name, image).Mount("/www", kube.Scratch("www")).Env("PAGE", p.expand(m.Server)).
			Command("sh", "-c", `echo "$PAGE" >/www/index.html; trap exit TERM; httpd -f -p 8080 -h /www & wait`)
		web := app.Port("http", 8080)
		ready := web.TCPProbe()
		ready.PeriodSeconds = 1
		return p.Apply(app.Ready(ready), web.Service())
	case m.Job != "":
		job := kube.NewJob(cmp.Or(target.Name, p.Name+"-job"), image).Command("sh", "-c", p.expand(m.Job))
		job.Object.Spec.BackoffLimit = new(int32)
		return keep(p.Job(job))
	case m.Exec != "":
		return keep(p.Exec(target, sdk.Command{Args: []string{"sh", "-c", p.expand(m.Exec)}, Stdin: p.expand(m.Stdin)}))
	case m.HTTP != "":
		return keep(p.HTTP(sdk.Request{Service: cmp.Or(target.Name, p.Name), Path: m.HTTP}))
	case m.Patch != "":
		return p.Patch(target, sdk.PatchStrategic, p.expand(m.Patch))
	case m.Read != "":
		var object k8s.ConfigMap
		p.last = func() string { return object.Data[m.Read] }
		return p.Get(target, &object)
	case m.WaitFor != "":
		return p.WaitFor(m.WaitFor, target)
	case m.Delete:
		return p.Delete(target)
	case m.Wait:
		return p.Wait()
	case m.Renew:
		_, err := p.RenewSecret("password")
		return err
	case m.Replaced:
		return p.DataReplaced()
	case m.Export != "":
		return p.Export("text", p.expand(m.Export))
	case m.Use != "":
		var text string
		p.last = func() string { return text }
		exports, err := p.Context.Bind(m.Use)
		return cmp.Or(err, exports.Get("text", &text))
	case m.Need != "":
		_, err := p.Context.Bind(m.Need)
		return err
	case m.Note != "":
		p.Note(p.expand(m.Note))
	case m.NoReturn != "":
		return p.NoReturn(m.NoReturn)
	case m.Fail != "":
		return errors.New(p.expand(m.Fail))
	}
	return nil
}
