// Bench times kpkg, Helm and kubectl on the test cluster, beside the bare requests,
// and prints the figures as Markdown. `make bench` runs it, from the top of the module.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	rows     []*row
	tools    []tool
	runs     int
	requests bool
	trace    bool
	agent    bool
	kpkg     string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	opts := options{rows: rows, tools: tools}
	flag.Func("rows", "`names`, with commas, from "+names(rows)+" (default all)", func(list string) (err error) {
		opts.rows, err = choose(rows, list)
		return err
	})
	flag.Func("tools", "`names`, with commas, from "+names(tools)+" (default all)", func(list string) (err error) {
		opts.tools, err = choose(tools, list)
		return err
	})
	flag.IntVar(&opts.runs, "runs", 5, "timed runs of each tool, after the warm-up")
	flag.BoolVar(&opts.requests, "requests", true, "count API requests, in further runs behind a proxy")
	flag.BoolVar(&opts.trace, "trace", false, "print kpkg's API requests with their timing")
	flag.BoolVar(&opts.agent, "agent", false, "measure the agent with 1,000 instances, in place of the rows")
	flag.StringVar(&opts.kpkg, "kpkg", "bin/kpkg", "the `binary` to measure")
	flag.Parse()
	if flag.NArg() > 0 || opts.runs < 1 {
		log.Print("there are no arguments but flags, and -runs is at least 1")
		flag.Usage()
		os.Exit(2)
	}
	opts.requests = opts.requests || opts.trace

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
	for _, r := range withBaselines(opts.rows) {
		res, err := b.measureRow(ctx, r)
		if err != nil {
			return fmt.Errorf("row %s: %w", r, err)
		}
		res.baseline = measured[r.baseline]
		measured[r], results = res, append(results, res)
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
