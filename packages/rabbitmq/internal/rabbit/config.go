package rabbit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Storage      k8s.Quantity      `json:"storage" doc:"Size of the data's volume" default:"8Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	StorageClass string            `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	Resources    kube.Resources    `json:"resources" doc:"CPU and memory; by default the node requests 100m and 256Mi"`
	Plugins      []string          `json:"plugins" doc:"Plugins to enable, such as rabbitmq_management"`
	Parameters   map[string]string `json:"parameters" doc:"Keys of rabbitmq.conf, such as consumer_timeout"`
	Image        string            `json:"image" doc:"Container image of the same release series, laid out like the official one"`
}

const (
	lettersAndDigits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	// maxParameterBytes keeps the parameters well within what one environment variable can hold.
	maxParameterBytes = 64 << 10
)

// reservedParameters are the keys that the package manages, each with all the keys under it.
var reservedParameters = []string{
	"listeners.tcp", "distribution.listener", "definitions", "load_definitions", "management.load_definitions",
	"default_user", "default_pass", "default_vhost", "cluster_formation", "total_memory_available_override_value",
}

func isWord(text, punctuation string) bool {
	return text != "" && strings.Contains(lettersAndDigits, text[:1]) && strings.Trim(text, lettersAndDigits+punctuation) == ""
}

func isReserved(key string) bool {
	return slices.ContainsFunc(reservedParameters, func(reserved string) bool { return strings.HasPrefix(key+".", reserved+".") })
}

func (cfg config) validate() error {
	for _, plugin := range cfg.Plugins {
		if !isWord(plugin, "_") {
			return fmt.Errorf("plugins: %q is not a plugin's name, which has only letters, digits and _", plugin)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		value := cfg.Parameters[key]
		// rabbitmq.conf has no quoting that every series reads.
		isText := !strings.ContainsAny(value, "#\n\r\x00") && !strings.Contains(value, "$(")
		switch {
		case !isWord(key, "_.-"):
			return fmt.Errorf("parameters: %q is not a key of rabbitmq.conf, which has only letters, digits, _, - and dots", key)
		case isReserved(key):
			return fmt.Errorf("parameters: %s can't be set, as the package manages it: leave it out", key)
		case !isText || strings.TrimSpace(value) == "":
			return fmt.Errorf("parameters: rabbitmq.conf can't hold the value of %s: give one line that isn't empty, and has no # or $(", key)
		}
	}
	if size := len(cfg.parameterFile()); size > maxParameterBytes {
		return fmt.Errorf("parameters take %d bytes, and the limit is 64 KiB", size)
	}
	return nil
}

// parameterFile is the parameters in the syntax of rabbitmq.conf.
func (cfg config) parameterFile() string {
	var file strings.Builder
	for _, key := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		file.WriteString(key + " = " + cfg.Parameters[key] + "\n")
	}
	return file.String()
}

// pluginFile is the plugins in the syntax of enabled_plugins.
func (cfg config) pluginFile() string {
	var atoms []string
	for _, plugin := range cfg.Plugins {
		atoms = append(atoms, "'"+plugin+"'")
	}
	return "[" + strings.Join(atoms, ",") + "]."
}

// withoutForwarding drops the plugins by which a node takes messages from other brokers of its own accord.
func (cfg config) withoutForwarding() config {
	cfg.Plugins = slices.DeleteFunc(slices.Clone(cfg.Plugins), func(plugin string) bool {
		return strings.Contains(plugin, "shovel") || strings.Contains(plugin, "federation")
	})
	return cfg
}
