package location

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// newS3Client follows the variables of AWS's own tools.
func newS3Client() (*minio.Client, error) {
	address := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	endpoint, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		endpoint = &url.URL{}
	}
	isHTTP := endpoint.Scheme == "http" || endpoint.Scheme == "https"
	if !isHTTP || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL is not a server's URL: write it as https://HOST[:PORT], with no bucket or path")
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	if path := os.Getenv("AWS_CA_BUNDLE"); path != "" && secure {
		transport.TLSClientConfig.RootCAs, err = readCAs(path)
		if err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
	}
	keys := credentials.NewChainCredentials(keySources())
	if found, err := keys.GetWithContext(nil); err != nil || found.AccessKeyID == "" {
		return nil, errors.Join(errors.New("there is no key for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"), err)
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: secure, Transport: transport, MaxRetries: 6,
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
}

// keySources has a pod's identity only if its variables are set. Without them, the library would ask the node's metadata service.
func keySources() []credentials.Provider {
	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != "" {
		sources = append(sources, &credentials.IAM{})
	}
	return sources
}

func readCAs(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no certificate in PEM form", path)
	}
	return pool, nil
}
