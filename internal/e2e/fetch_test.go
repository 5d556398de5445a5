package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// endpointLag is how long a Service may take to learn of a ready pod. It is
// short, so that a command which returns before its pods are ready is caught.
const endpointLag = 3 * time.Second

// fetch goes by a port-forward, since the API server's proxy rewrites HTML.
func (s *suite) fetch(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 || len(args) > 3 || neg && len(args) == 3 {
		ts.Fatalf("usage: fetch SERVICE PATH [FILE|DIR], or ! fetch SERVICE PATH")
	}
	address, stop := s.forward(ts, args[0])
	defer stop()
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableCompression: true}}
	defer client.CloseIdleConnections()
	get := func(urlPath string) []byte {
		response, err := client.Get((&url.URL{Scheme: "http", Host: address, Path: urlPath}).String())
		ts.Check(err)
		body, err := io.ReadAll(response.Body)
		ts.Check(errors.Join(err, response.Body.Close()))
		if (response.StatusCode == http.StatusOK) == neg {
			ts.Fatalf("GET %s: %s", urlPath, response.Status)
		}
		return body
	}
	if len(args) == 2 {
		_, err := ts.Stdout().Write(get(args[1]))
		ts.Check(err)
		return
	}

	root, compared := ts.MkAbs(args[2]), 0
	ts.Check(filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, err := os.ReadFile(file)
		ts.Check(err)
		urlPath := args[1]
		if file != root {
			urlPath = path.Join(urlPath, filepath.ToSlash(file[len(root):]))
		}
		if got := get(urlPath); !bytes.Equal(got, want) {
			ts.Fatalf("GET %s: %d bytes that differ from the file's %d: %.200q", urlPath, len(got), len(want), got)
		}
		compared++
		return nil
	}))
	if compared == 0 {
		ts.Fatalf("%s holds no files", args[2])
	}
}

var forwardedAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// forward opens a loopback port to where a Service of $NS sends its traffic.
func (s *suite) forward(ts *testscript.TestScript, service string) (address string, stop func()) {
	var pod string
	var port int
	ts.Check(retry(endpointLag, func() error {
		var list struct {
			Items []struct {
				Ports     []struct{ Port int }
				Endpoints []struct {
					Conditions struct{ Ready bool }
					TargetRef  struct{ Name string }
				}
			}
		}
		out := s.mustKubectl(ts, "get", "endpointslices", "-l", "kubernetes.io/service-name="+service, "-o", "json")
		ts.Check(json.Unmarshal([]byte(out), &list))
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if endpoint.Conditions.Ready && len(slice.Ports) > 0 {
					pod, port = endpoint.TargetRef.Name, slice.Ports[0].Port
					return nil
				}
			}
		}
		return errors.New("the Service " + service + " has no ready endpoint")
	}))

	var stderr bytes.Buffer
	cmd := s.kubectlCommand("port-forward", "--namespace", ts.Getenv("NS"), "--address", "127.0.0.1", "pod/"+pod, ":"+strconv.Itoa(port))
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if address = forwardedAddress.FindString(line); address == "" {
		stop()
		ts.Fatalf("kubectl port-forward: %s%s", line, &stderr)
	}
	return address, stop
}
