package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/podstream"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	podPath     = "/api/v1/namespaces/shop/pods/web"
	servicePath = "/api/v1/namespaces/shop/services/web:80/proxy/"
	podJSON     = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}`
	widgetsJSON = `{"resources": [{"name": "widgets", "kind": "Widget", "verbs": ["list", "delete"]}]}`
	groupsJSON  = `{"groups": [{"name": "example.com", "versions": [{"groupVersion": "example.com/v1", "version": "v1"}]}]}`
)

var webPod = object.Target{Resource: object.Pods, Namespace: "shop", Name: "web"}

func patch(ctx context.Context, c *Cluster, patchType types.PatchType) error {
	_, err := c.Patch(ctx, webPod, patchType, []byte("[]"), cluster.WriteOptions{})
	return err
}

func callService(ctx context.Context, c *Cluster, method string) (protocol.Output, error) {
	return c.HTTP(ctx, "shop", protocol.HTTP{Service: "web", Port: "80", Method: method})
}

func wantOK(output protocol.Output, err error) error {
	if err == nil && output.Code != http.StatusOK {
		return fmt.Errorf("the Service's answer is given as %d", output.Code)
	}
	return err
}

func TestRequestsOutlastAnOutageAndArriveOnce(t *testing.T) {
	for name, c := range map[string]struct {
		path, reply string
		call        func(context.Context, *Cluster) error
	}{
		"apply":        {podPath, podJSON, func(ctx context.Context, c *Cluster) error { return patch(ctx, c, types.ApplyPatchType) }},
		"JSON patch":   {podPath, podJSON, func(ctx context.Context, c *Cluster) error { return patch(ctx, c, types.JSONPatchType) }},
		"Service GET":  {servicePath, "", func(ctx context.Context, c *Cluster) error { return wantOK(callService(ctx, c, "GET")) }},
		"Service POST": {servicePath, "", func(ctx context.Context, c *Cluster) error { return wantOK(callService(ctx, c, "POST")) }},
		"discovery": {"/apis/example.com/v1", widgetsJSON, func(ctx context.Context, c *Cluster) error {
			_, err := c.Resource(ctx, "example.com/v1", "Widget")
			return err
		}},
		"diagnosis": {"/api/v1/namespaces/shop/events", `{"items": [{"reason": "FailedCreate"}]}`, func(ctx context.Context, c *Cluster) error {
			job := &object.Object{}
			job.SetNamespace("shop")
			if c.Diagnose(ctx, job) == nil {
				return errors.New("the warning was missed")
			}
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachOutage(t, func(t *testing.T, kind outage) {
				server, client := connect(t)
				var arrived atomic.Int32
				server.HandleFunc(c.path, func(w http.ResponseWriter, _ *http.Request) {
					arrived.Add(1)
					_, _ = io.WriteString(w, c.reply)
				})
				server.goDown(kind, outageLength)
				must(t, c.call(t.Context(), client))
				if arrived.Load() != 1 {
					t.Errorf("the request arrived %d times", arrived.Load())
				}
			})
		})
	}
}

func TestRetriesEnd(t *testing.T) {
	eachOutage(t, func(t *testing.T, kind outage) {
		server, client := connect(t)
		server.goDown(kind, time.Hour)
		began := time.Now()
		_, err := client.Get(t.Context(), object.Pods, "shop", "web")
		if took := time.Since(began); err == nil || took < retry.Budget || took > 2*time.Minute {
			t.Errorf("after %s the request gives %v", took, err)
		}
	})
}

func TestWhatMayHaveArrivedIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	faults := map[string]http.HandlerFunc{
		"reset": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"502": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Del(retry.AuditHeader)
			w.WriteHeader(http.StatusBadGateway)
		},
		"reply cut": func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, client := connect(t)
				var arrived atomic.Int32
				server.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
					if arrived.Add(1) == 1 {
						fault(w, r)
					}
				})
				if err := patch(t.Context(), client, types.JSONPatchType); err == nil || arrived.Swap(0) != 1 {
					t.Errorf("a JSON patch was repeated, and gives %v", err)
				}
				if err := wantOK(callService(t.Context(), client, "POST")); err == nil || arrived.Swap(0) != 1 {
					t.Errorf("a POST was repeated, and gives %v", err)
				}
				must(t, wantOK(callService(t.Context(), client, "GET")))
			})
		})
	}
}

func TestDeadBackendIsNoOutage(t *testing.T) {
	for name, stripHeader := range map[string]bool{"direct": false, "behind a proxy that strips headers": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, client := connect(t)
				dead := func(w http.ResponseWriter, _ *http.Request) {
					if stripHeader {
						w.Header().Del(retry.AuditHeader)
					}
					http.Error(w, "service unavailable", http.StatusServiceUnavailable)
				}
				server.HandleFunc("/apis/example.com/v1", dead)
				server.HandleFunc(servicePath, dead)
				began := time.Now()
				if _, err := client.Resource(t.Context(), "example.com/v1", "Widget"); err == nil {
					t.Error("a dead API serves its kind")
				}
				for _, method := range []string{"GET", "POST"} {
					output, err := callService(t.Context(), client, method)
					if err != nil || output.Code != http.StatusServiceUnavailable {
						t.Errorf("the Service's own 503 to a %s gives %d, %v", method, output.Code, err)
					}
				}
				if took := time.Since(began); took > 2*discoveryRetryBudget {
					t.Errorf("that took %s", took)
				}
			})
		})
	}
}

func TestOutageHidesNoResource(t *testing.T) {
	eachOutage(t, func(t *testing.T, kind outage) {
		server, client := connect(t)
		server.reply("/apis", groupsJSON)
		server.reply("/apis/example.com/v1", widgetsJSON)
		var asked atomic.Bool
		server.HandleFunc("/api/v1", func(w http.ResponseWriter, _ *http.Request) {
			if !asked.Swap(true) {
				server.goDown(kind, outageLength)
			}
			_, _ = io.WriteString(w, "{}")
		})
		resources, err := client.Deletable(t.Context())
		if err != nil || len(resources) != 1 {
			t.Errorf("the resources are %v, %v", resources, err)
		}
	})
}

func TestGuardIsAskedAgainAfterASlowConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := connect(t)
		server.HandleFunc(podPath, func(http.ResponseWriter, *http.Request) { t.Error("the write was sent") })
		server.dropConnections()
		synctest.Wait()
		server.dialDelay = 8 * time.Second
		began := time.Now()
		ctx := cluster.WithGuard(t.Context(), func(context.Context) error {
			if time.Since(began) > 5*time.Second {
				return state.ErrLockLost
			}
			return nil
		})
		if err := patch(ctx, client, types.ApplyPatchType); !errors.Is(err, state.ErrLockLost) {
			t.Errorf("the write gives %v", err)
		}
		synctest.Wait()
	})
}

func TestAwaitOutlastsAnOutage(t *testing.T) {
	eachOutage(t, func(t *testing.T, kind outage) {
		server, client := connect(t)
		began := time.Now()
		server.HandleFunc("/api/v1/namespaces/shop/pods", func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Query().Has("watch"):
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			case time.Since(began) < 10*time.Second:
				_, _ = io.WriteString(w, `{"items": [`+podJSON+`]}`)
			default:
				_, _ = io.WriteString(w, `{"items": []}`)
			}
		})
		time.AfterFunc(time.Second/2, func() { server.goDown(kind, outageLength) })
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		must(t, client.Await(ctx, []cluster.Wait{{Target: webPod, Gone: true}}, "", func(cluster.Problem) {}))
		if took := time.Since(began); took < outageLength {
			t.Errorf("after %s the outage was taken for the pod's deletion", took)
		}
	})
}

// Exec has its own dialer, so its tests use a socket and the real clock.
func TestExecWaitsForTheServer(t *testing.T) {
	var versions, execs atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/version":
			execs.Add(1)
			if versions.Load() < 3 {
				t.Error("the command was sent during the outage")
			}
			w.WriteHeader(http.StatusForbidden)
		case versions.Add(1) < 3:
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	client, err := Connect(&rest.Config{Host: server.URL})
	must(t, err)
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	if _, err := client.Exec(t.Context(), pod, protocol.Exec{}); err == nil || podstream.IsDialError(err) || execs.Load() == 0 {
		t.Errorf("after %d requests a forbidden exec gives %v", execs.Load(), err)
	}
}

func TestExecKnowsARefusedConnection(t *testing.T) {
	// Holding the client's end of a connection keeps the port from being given to another server.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer func() { _ = conn.Close() }()

	client, err := Connect(&rest.Config{Host: "http://" + conn.LocalAddr().String()})
	must(t, err)
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	if _, err := podstream.Exec(t.Context(), client.config, client.podURL(pod, "exec"), protocol.Exec{}); !podstream.IsDialError(err) {
		t.Errorf("%v is not taken for a failure to connect", err)
	}
}
