// Bench times kpkg, Helm and kubectl on the test cluster, beside the bare requests,
// and prints the figures as Markdown. `make bench` runs it, from the top of the module.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const defaultRuns = 5

type options struct {
	rows  []*row
	tools []tool
	// runs is 0 for each series' default.
	runs int
	// requests is for the light series, and heavyRequests for the heavy ones.
	requests, heavyRequests bool
	trace                   bool
	agent                   bool
	kpkg                    string
	backgroundLimit         time.Duration
}

func (o options) runsOf(s *series) int { return cmp.Or(o.runs, s.heavyRuns, defaultRuns) }

func (o options) countsRequests(s *series) bool {
	if s.heavyRuns > 0 {
		return o.heavyRequests || o.trace
	}
	return o.requests || o.trace
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	opts := options{rows: rows, tools: tools, requests: true}
	flag.Func("rows", "`names`, with commas, from "+names(rows)+" (default all)", func(list string) (err error) {
		opts.rows, err = choose(rows, list)
		return err
	})
	flag.Func("tools", "`names`, with commas, from "+names(tools)+" (default all)", func(list string) (err error) {
		opts.tools, err = choose(tools, list)
		return err
	})
	flag.IntVar(&opts.runs, "runs", 0, "timed runs of each tool (default 5, and fewer for heavy rows)")
	flag.BoolFunc("requests", "count API requests, in further runs behind a proxy (default true, but for heavy rows)", func(value string) (err error) {
		opts.requests, err = strconv.ParseBool(value)
		opts.heavyRequests = opts.requests
		return err
	})
	flag.DurationVar(&opts.backgroundLimit, "background", 10*time.Second, "how long kpkg's background processes may go on after a cold trial")
	flag.BoolVar(&opts.trace, "trace", false, "print kpkg's API requests with their timing")
	flag.BoolVar(&opts.agent, "agent", false, "measure the agent with 1,000 instances, in place of the rows")
	flag.StringVar(&opts.kpkg, "kpkg", "bin/kpkg", "the `binary` to measure")
	flag.Parse()
	if flag.NArg() > 0 || opts.runs < 0 {
		log.Print("there are no arguments but flags, and -runs can't be negative")
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C cuts the clean-up short
	if err := run(ctx, opts); err != nil {
		log.Fatal(err)
	}
}

// run prints the rows that it has finished, even if a later one fails. A missed goal is no failure.
func run(ctx context.Context, opts options) (err error) {
	b, err := newBench(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close(context.WithoutCancel(ctx))) }()
	if opts.agent {
		return b.measureAgent(ctx, os.Stdout)
	}
	var results []*result
	defer func() {
		if len(results) > 0 {
			report(os.Stdout, results, opts)
		}
	}()
	measured := map[*row]*result{}
	for _, s := range seriesFor(opts.rows) {
		began := time.Now()
		more, err := b.measureSeries(ctx, s)
		if err != nil {
			return fmt.Errorf("row %s: %w", s, err)
		}
		log.Printf("%s took %s, with set-up and clean-up", names(s.rows), time.Since(began).Round(time.Second))
		for _, r := range more {
			r.baseline = measured[r.row.baseline]
			measured[r.row], results = r, append(results, r)
		}
	}
	return nil
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, item := range all {
		list = append(list, item.String())
	}
	return strings.Join(list, ",")
}

// choose returns the items that list names, in the order of all.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, item.String()) }), nil
}
