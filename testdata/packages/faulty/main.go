// This package applies a ConfigMap, and then misbehaves as its setting says.
package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Fault string `json:"fault" default:"none" enum:"none,print,error,panic,loop,junk,exit,memory"`
}

func main() { sdk.Main(sdk.Package[config]{Install: install}) }

func install(c *sdk.Context, cfg config) error {
	if err := c.Apply(kube.NewConfigMap(c.Name).Set("fault", cfg.Fault)); err != nil {
		return err
	}
	switch cfg.Fault {
	case "print":
		fmt.Println("a stray print, which the SDK sends to the log")
	case "error":
		return errors.New("the moon is in the wrong phase")
	case "panic":
		panic("out of cheese")
	case "loop":
		for {
		}
	case "junk":
		_, err := syscall.Write(1, []byte("gibberish\n"))
		return err
	case "exit":
		os.Exit(7)
	case "memory":
		var kept [][]byte
		for {
			kept = append(kept, make([]byte, 300<<20))
		}
	}
	return nil
}
