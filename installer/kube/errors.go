package kube

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
)

// Explain strips the request's URL from an error that says more without it, and adds what to do about the server's terser refusals.
func Explain(err error) error {
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w\nThe cluster rejects your credentials: log in again, or choose others with --context or --user", err)
	}
	if strings.Contains(err.Error(), "because it is being terminated") {
		return fmt.Errorf("%w\nThe namespace is being deleted, and takes nothing new. A removal can do without its Jobs: add --no-hooks", err)
	}
	wrapper, ok := errors.AsType[*url.Error](err)
	if _, unreachable := errors.AsType[*cluster.UnreachableError](err); !ok || !unreachable {
		return err
	}
	return errors.New(strings.Replace(err.Error(), wrapper.Error(), wrapper.Err.Error(), 1))
}

func plain(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
