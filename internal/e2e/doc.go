// Package e2e has no code. Its test runs the scripts in testdata/script with the
// real binary on a real cluster; docs/development.md describes their commands.
package e2e
