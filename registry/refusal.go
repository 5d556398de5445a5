package registry

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"kpkg.dev/kpkg/internal/message"
)

const maxReasonRunes = 400

// RefusedError is a registry's answer that the same request would get again.
type RefusedError struct {
	// Address is that of the repository, oci://host/path/name.
	Address string
	Kind    Refusal

	text string
}

func (e *RefusedError) Error() string { return e.text }

// Refusal says what a registry objects to.
type Refusal int

// The kinds of refusal.
const (
	// RefusedRequest is any that has no kind of its own.
	RefusedRequest Refusal = iota
	// RefusedAccess covers a name that the registry can't hold, as most answer that like a lack of permission.
	RefusedAccess
	// RefusedMissing is a write to a repository that must be created first.
	RefusedMissing
	// RefusedImmutable is a write to a tag that can't be changed.
	RefusedImmutable
)

// explainResponse words a failure that a registry has answered with, and quotes its reason.
func (r *repository) explainResponse(response *errcode.ErrorResponse) error {
	host, status, reason := r.remote.Reference.Registry, response.StatusCode, quoteReason(response)
	answer := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status))) + reason
	// A token service takes a POST too.
	startsUpload := response.Method == http.MethodPost && strings.Contains(response.URL.Path, "/blobs/uploads")
	writing := startsUpload || response.Method == http.MethodPut
	hasCode := func(code string) bool {
		return slices.ContainsFunc(response.Errors, func(e errcode.Error) bool { return e.Code == code })
	}
	refused := func(kind Refusal, what, advice string) error {
		return wordedError{&RefusedError{r.address, kind, fmt.Sprintf("%s refused %s %s with %s: %s", host, what, r.address, answer, advice)}}
	}
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	credentialError, noCredentials := r.session.credentialErrors.Load(r.remote.Reference.Host())
	switch {
	case status == http.StatusTooManyRequests:
		return worded("the registry %s answered %s: try again later; a login may raise the limit", host, answer)
	case status >= 500, status == http.StatusRequestTimeout:
		return worded("the registry %s answered %s: try again later", host, answer)
	case writing && strings.Contains(strings.ToLower(reason), "immutable"):
		return refused(RefusedImmutable, "a write to", "use a new version, or exempt the tag from the registry's immutability rule")
	case denied && noCredentials:
		return worded("%s needs a login%s, but Docker's credentials can't be read: %v; install the credential helper, or repair Docker's config.json", r.address, reason, credentialError)
	case status == http.StatusUnauthorized:
		return refused(RefusedAccess, "access to", "check the address, and log in with `kpkg login "+host+"`"+r.depthAdvice())
	case denied && writing:
		return refused(RefusedAccess, "a write to", "check that your account may push to this repository"+r.indexAdvice()+r.depthAdvice())
	case denied:
		return refused(RefusedAccess, "access to", "check the address, and that the account from `kpkg login "+host+"` may use it"+r.depthAdvice())
	case hasCode(errcode.ErrorCodeNameInvalid):
		return refused(RefusedAccess, "the name", "choose a path that it allows"+r.depthAdvice())
	case status == http.StatusNotFound && (startsUpload || hasCode(errcode.ErrorCodeNameUnknown)):
		return refused(RefusedMissing, "access to", "create the repository "+r.remote.Reference.Repository+" there first, or check the address"+r.indexAdvice())
	case writing:
		return refused(RefusedRequest, "a write to", "check the registry's rules for this repository, or ask its operator")
	}
	return refused(RefusedRequest, "a request for", "check that "+host+" is an OCI registry, or ask its operator")
}

func (r *repository) indexAdvice() string {
	if path.Base(r.address) != IndexName {
		return ""
	}
	return "; to the registry, " + IndexName + " is a repository of its own"
}

func (r *repository) depthAdvice() string {
	if strings.Count(r.remote.Reference.Repository, "/") < 2 {
		return ""
	}
	return "; some registries, such as Docker Hub and GitLab, also limit the depth of a path"
}

// quoteReason returns the registry's own words, in brackets after a space, or "" if it gave none.
func quoteReason(err error) string {
	response, ok := errors.AsType[*errcode.ErrorResponse](err)
	if !ok {
		return ""
	}
	var reasons []string
	for _, e := range response.Errors {
		if reason := strings.Trim(printable(e.Code+": "+e.Message), ": "); reason != "" {
			reasons = append(reasons, reason)
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return " (" + message.Shorten(strings.Join(reasons, "; "), maxReasonRunes) + ")"
}

// printable makes one short line of a registry's text, with nothing that a terminal would act on.
func printable(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return message.Shorten(strings.Join(words, " "), maxReasonRunes)
}
