package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// maxParameterBytes keeps the parameters within what one environment variable holds.
const maxParameterBytes = 64 << 10

type config struct {
	Storage         k8s.Quantity      `json:"storage" doc:"Size of the data's volume" default:"8Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	BackupStorage   k8s.Quantity      `json:"backupStorage" doc:"Size of the backups' volume; by default the same as storage" pattern:"^([0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE]))?$"`
	StorageClass    string            `json:"storageClass" doc:"Class of the volumes; by default the cluster's"`
	Resources       kube.Resources    `json:"resources" doc:"CPU and memory; by default the server requests 100m and 256Mi"`
	BackupResources kube.Resources    `json:"backupResources" doc:"CPU and memory of the Jobs that run beside the server; by default they request 10m and 32Mi, and have its limits"`
	Parameters      map[string]string `json:"parameters" doc:"Server parameters, such as max_connections"`
	Image           string            `json:"image" doc:"Container image of the same major version, laid out like the official Debian one"`
}

// reservedParameters are those that the package's scripts depend on, and the directives that aren't parameters.
var reservedParameters = []string{
	"config_file", "data_directory", "hba_file", "ident_file", "listen_addresses", "port", "unix_socket_directories",
	"password_encryption", "include", "include_dir", "include_if_exists",
}

const lettersAndDigits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// isWord reports whether text starts with a letter or digit, and has only those and the given punctuation.
func isWord(text, punctuation string) bool {
	return text != "" && strings.Contains(lettersAndDigits, text[:1]) && strings.Trim(text, lettersAndDigits+punctuation) == ""
}

func (cfg config) validate() error {
	for _, name := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		switch {
		case !isWord(name, "_."):
			return fmt.Errorf("parameters: %q is not a parameter's name, which has only letters, digits, _ and dots", name)
		case slices.Contains(reservedParameters, strings.ToLower(name)):
			return fmt.Errorf("parameters: %s can't be set, as the package manages it: leave it out", name)
		case strings.Contains(cfg.Parameters[name], "\x00"):
			return fmt.Errorf("parameters: the value of %s has a NUL byte, which PostgreSQL can't hold", name)
		}
	}
	if size := len(cfg.parameterFile()); size > maxParameterBytes {
		return fmt.Errorf("parameters take %d bytes, and the limit is 64 KiB", size)
	}
	return nil
}

// besideServerResources are those of a Job that must fit on the node while the server runs. It keeps the
// server's limits, which reserve nothing there, and which a namespace's quota may demand of every pod.
func (cfg config) besideServerResources() kube.Resources {
	const cpu, memory = "10m", "32Mi"
	if cfg.BackupResources != (kube.Resources{}) {
		return cfg.BackupResources.OrRequests(cpu, memory)
	}
	return kube.Resources{Requests: kube.Amounts{CPU: cpu, Memory: memory}, Limits: cfg.Resources.Limits}
}

func (cfg config) serverResources() kube.Resources { return cfg.Resources.OrRequests("100m", "256Mi") }

// parameterFile is the parameters in the syntax of postgresql.conf.
func (cfg config) parameterFile() string {
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`)
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		file.WriteString(name + " = '" + escape.Replace(cfg.Parameters[name]) + "'\n")
	}
	return file.String()
}
