//go:build !linux

package hooks

import "os/exec"

// startProcess sets no memory limit here. If kpkg dies, the program sees its stdin end.
func startProcess(cmd *exec.Cmd, _ limits) error { return cmd.Start() }
