package transport

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"kpkg.dev/kpkg/internal/message"
)

const (
	maxErrorBodyBytes = 64 << 10
	// These keep the body within the 8 KiB that oras-go reads, even if JSON escapes every rune.
	maxErrors, maxCodeRunes, maxMessageRunes = 2, 60, 500
)

// errorBody is a failure as the distribution API has it.
type errorBody struct {
	Errors errcode.Errors `json:"errors"`
}

// keepReason rewrites the body of a failure into the only form that oras-go keeps.
func (t *Transport) keepReason(request *http.Request, response *http.Response) {
	body, contentType := drain(response)
	// A missing tag and the first challenge for a login are routine, and not worth a second request.
	challenge := response.StatusCode == http.StatusUnauthorized && request.Header.Get("Authorization") == ""
	if request.Method == http.MethodHead && response.StatusCode != http.StatusNotFound && !challenge {
		body, contentType = t.askWhy(request, response.StatusCode)
	}
	reasons := parseReasons(body, contentType)
	reasons = reasons[:min(len(reasons), maxErrors)]
	_, credential, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	for i, reason := range reasons {
		text := reason.Message
		if detail, ok := reason.Detail.(string); ok && !strings.Contains(text, detail) {
			text = strings.TrimPrefix(text+": "+detail, ": ")
		}
		// An error page may echo the request's headers.
		if credential != "" {
			text = strings.ReplaceAll(text, credential, "[redacted]")
		}
		reasons[i] = errcode.Error{Code: message.Shorten(reason.Code, maxCodeRunes), Message: message.Shorten(text, maxMessageRunes)}
	}
	body, _ = json.Marshal(errorBody{reasons}) // only strings
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// askWhy repeats a failed HEAD as a GET, whose answer has a body.
func (t *Transport) askWhy(head *http.Request, status int) (body []byte, contentType string) {
	get := head.Clone(head.Context())
	get.Method = http.MethodGet
	response, err := t.once.RoundTrip(get)
	if err != nil {
		return nil, ""
	}
	if response.StatusCode != status {
		_ = response.Body.Close() // of no use
		return nil, ""
	}
	return drain(response)
}

func drain(response *http.Response) (body []byte, contentType string) {
	body, _ = io.ReadAll(io.LimitReader(response.Body, maxErrorBodyBytes)) // a part of the reason is better than none
	_ = response.Body.Close()
	contentType, _, _ = mime.ParseMediaType(response.Header.Get("Content-Type"))
	return body, contentType
}

// parseReasons also reads what token services, proxies and object stores send.
func parseReasons(body []byte, contentType string) errcode.Errors {
	var standard errorBody
	if json.Unmarshal(body, &standard) == nil && len(standard.Errors) > 0 {
		return standard.Errors
	}
	var other struct {
		Description             string `json:"error_description"`
		Message, Details, Error string
	}
	_ = json.Unmarshal(body, &other) // leaves empty what doesn't fit
	text := cmp.Or(other.Description, other.Message, other.Details, other.Error, string(body))
	if contentType == "text/html" || strings.HasPrefix(strings.TrimSpace(text), "<") {
		text = textOfMarkup(text)
	}
	text = strings.Join(strings.Fields(strings.ToValidUTF8(text, string(utf8.RuneError))), " ")
	if text == "" {
		return nil
	}
	return errcode.Errors{{Message: text}}
}

// textOfMarkup returns what a browser would show of HTML or XML.
func textOfMarkup(markup string) string {
	var parts []string
	hidden := false
	for tokens := html.NewTokenizer(strings.NewReader(markup)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		text := strings.TrimSpace(token.Data)
		// A page's heading often repeats its title.
		repeated := len(parts) > 0 && parts[len(parts)-1] == text
		if token.Type == html.TextToken && !hidden && !repeated && text != "" {
			parts = append(parts, text)
		}
		hidden = token.Type == html.StartTagToken && (token.Data == "script" || token.Data == "style")
	}
	return strings.Join(parts, " ")
}
