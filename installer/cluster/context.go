package cluster

import "context"

type (
	guardKey  struct{}
	noticeKey struct{}
)

// WithGuard returns a context in which no request, or retry of one, starts until guard, which may wait, returns nil.
func WithGuard(ctx context.Context, guard func(context.Context) error) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// CheckGuard calls the context's guard, if it has one. A [Client] must do so before each request.
func CheckGuard(ctx context.Context) error {
	if guard, ok := ctx.Value(guardKey{}).(func(context.Context) error); ok {
		return guard(ctx)
	}
	return nil
}

// WithNotice returns a context in which notice is told why a request is still being retried.
func WithNotice(ctx context.Context, notice func(text string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notice)
}

// Notice passes text to the context's notice function, if it has one.
func Notice(ctx context.Context, text string) {
	if notice, ok := ctx.Value(noticeKey{}).(func(string)); ok {
		notice(text)
	}
}

type expectedWarningKey struct{}

// WithExpectedWarning returns a context for requests to which the API server will give a warning that says nothing to the user.
func WithExpectedWarning(ctx context.Context, text string) context.Context {
	return context.WithValue(ctx, expectedWarningKey{}, text)
}

// IsExpectedWarning reports whether a request's context expects that warning.
func IsExpectedWarning(ctx context.Context, text string) bool {
	return ctx.Value(expectedWarningKey{}) == text
}

type impatientKey struct{}

// WithImpatience returns a context in which a Get or a List doesn't wait for an aggregated API that is down, but soon fails with its 503.
func WithImpatience(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

// IsImpatient reports whether a context is from [WithImpatience].
func IsImpatient(ctx context.Context) bool { return ctx.Value(impatientKey{}) != nil }
