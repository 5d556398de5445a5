package registry

import (
	"errors"
	"net/http"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/mockregistry"
	"kpkg.dev/kpkg/registry/cosign"
)

func TestSignaturesAreFoundAtOnce(t *testing.T) {
	keys := []cosign.PrivateKey{expect.Must(cosign.GenerateKey()), expect.Must(cosign.GenerateKey())}
	for name, quirks := range map[string]mockregistry.Quirks{
		"standard":             {},
		"stale":                {StaleReferrers: true},
		"400":                  {ReferrersStatus: 400},
		"401":                  {ReferrersStatus: 401},
		"403":                  {ReferrersStatus: 403},
		"404":                  {ReferrersStatus: 404},
		"405":                  {ReferrersStatus: 405},
		"406":                  {ReferrersStatus: 406},
		"200 with no list":     {ReferrersStatus: 200},
		"immutable":            {ImmutableTags: true},
		"immutable and stale":  {ImmutableTags: true, StaleReferrers: true},
		"immutable and no API": {ImmutableTags: true, ReferrersStatus: 404},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, mock := t.Context(), mockregistry.Start(quirks)
			defer mock.Close()
			app := expect.Must(testClient(t).Push(ctx, testArtifact("1.0.0", "code"), Scheme+mock.Host))
			verify := func(key cosign.PrivateKey) error {
				_, err := testClient(t).Verify(ctx, app.Reference, app.Digest, []cosign.PublicKey{key.Public()})
				return err
			}
			for i, before := range []error{ErrUnsigned, ErrBadSignature} {
				if err := verify(keys[i]); !errors.Is(err, before) {
					t.Errorf("before signature %d: %v", i, err)
				}
				check(t, testClient(t).Sign(ctx, app.Reference, app.Digest, keys[i]))
			}
			mock.TakeRequests()
			for _, key := range keys {
				check(t, verify(key))
				check(t, testClient(t).Sign(ctx, app.Reference, app.Digest, key))
			}
			for _, request := range mock.TakeRequests() {
				if request.Method == http.MethodPut {
					t.Errorf("signing again wrote %v", request)
				}
			}
		})
	}
}

func TestOutageOfReferrersIsNotUnsigned(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for retries")
	}
	ctx, key, mock := t.Context(), expect.Must(cosign.GenerateKey()), mockregistry.Start(mockregistry.Quirks{ReferrersStatus: 500})
	defer mock.Close()
	client := testClient(t)
	app := expect.Must(client.Push(ctx, testArtifact("1.0.0", "code"), Scheme+mock.Host))
	_, err := client.Verify(ctx, app.Reference, app.Digest, []cosign.PublicKey{key.Public()})
	expect.Error(t, err, "500 Internal Server Error (UNSUPPORTED: no referrers here)")
	check(t, client.Sign(ctx, app.Reference, app.Digest, key))
	expect.Must(client.Verify(ctx, app.Reference, app.Digest, []cosign.PublicKey{key.Public()}))
}

func TestRefusalIsNotUnsigned(t *testing.T) {
	mock := mockregistry.Start(mockregistry.Quirks{MaxDepth: 1})
	defer mock.Close()
	keys := []cosign.PublicKey{expect.Must(cosign.GenerateKey()).Public()}
	_, err := testClient(t).Verify(t.Context(), Scheme+mock.Host+"/team/app", testArtifact("1.0.0", "code").Digest, keys)
	expect.Error(t, err, "requested access to the resource is denied")
}
