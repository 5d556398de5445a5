package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
)

type tool string

const (
	kpkg    tool = "kpkg"
	helm    tool = "helm"
	kubectl tool = "kubectl"
	// floor is the benchmark itself, making the least requests that do the work.
	floor tool = "floor"
)

var tools = []tool{kpkg, helm, kubectl, floor}

func (t tool) String() string { return string(t) }

func (t tool) title() string {
	if t == helm {
		return "Helm"
	}
	return string(t)
}

// output runs a program that isn't being measured.
func output(ctx context.Context, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var said bytes.Buffer
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), &said
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %q: %w\n%s%s", program, args, err, out, &said)
	}
	return string(bytes.TrimSpace(out)), nil
}
