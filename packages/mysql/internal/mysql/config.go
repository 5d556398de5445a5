package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	// maxParameterBytes keeps the parameters within what one environment variable holds.
	maxParameterBytes = 64 << 10
	// maxLineBytes is less than the 4,096 at which MySQL reads the rest of a line as another option.
	maxLineBytes = 4000
)

type config struct {
	Storage      k8s.Quantity      `json:"storage" doc:"Size of the data's volume" default:"8Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	StorageClass string            `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	Resources    kube.Resources    `json:"resources" doc:"CPU and memory; by default the server requests 100m and 512Mi"`
	Parameters   map[string]string `json:"parameters" doc:"Server options, such as max_connections"`
	Image        string            `json:"image" doc:"Container image of the same series, such as a later 8.4, laid out like the official one"`
}

// reservedParameters are those that the scripts, or the keeping apart of dependents, rely on.
var reservedParameters = []string{
	"bind_address", "daemonize", "datadir", "grant_tables", "init_file", "initialize", "initialize_insecure",
	"name_resolve", "networking", "partial_revokes", "pid_file", "port", "socket", "user",
	// An upgrade copies the data's folder, and so would miss or share files outside it.
	"innodb_data_home_dir", "innodb_directories", "innodb_log_group_home_dir", "innodb_undo_directory",
}

// optionOf returns the option that a parameter sets, in whichever way it is spelled.
func optionOf(parameter string) string {
	name := strings.ReplaceAll(strings.ToLower(parameter), "-", "_")
	for _, modifier := range []string{"loose_", "maximum_", "skip_", "disable_", "enable_"} {
		name = strings.TrimPrefix(name, modifier)
	}
	return name
}

func isParameterName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789_-.") == ""
}

func (cfg config) validate() error {
	for _, name := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		value := cfg.Parameters[name]
		switch {
		case !isParameterName(name):
			return fmt.Errorf("parameters: %q is not an option's name, which has only letters, digits, dots, _ and -", name)
		case slices.Contains(reservedParameters, optionOf(name)):
			return fmt.Errorf("parameters: %s can't be set, as the package manages it: leave it out", name)
		case strings.Contains(value, "\x00"):
			return fmt.Errorf("parameters: the value of %s has a NUL byte, which MySQL can't read", name)
		case len(optionLine(name, value)) > maxLineBytes:
			return fmt.Errorf("parameters: %s and its value take over %d bytes, which MySQL can't read", name, maxLineBytes)
		}
	}
	if size := len(cfg.optionFile()); size > maxParameterBytes {
		return fmt.Errorf("parameters take %d bytes, and the limit is 64 KiB", size)
	}
	return nil
}

// optionFile is the parameters in the syntax of my.cnf.
func (cfg config) optionFile() string {
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(cfg.Parameters)) {
		file.WriteString(optionLine(name, cfg.Parameters[name]))
	}
	return file.String()
}

func optionLine(name, value string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)
	return name + `="` + escape.Replace(value) + "\"\n"
}

// nativePasswords returns ON if the parameters have 8.4 load the plugin mysql_native_password, and otherwise OFF.
func (cfg config) nativePasswords() string {
	for name, value := range cfg.Parameters {
		name = strings.TrimPrefix(strings.ReplaceAll(name, "-", "_"), "loose_")
		if name == "mysql_native_password" && slices.Contains([]string{"ON", "1", "FORCE", "FORCE_PLUS_PERMANENT"}, strings.ToUpper(value)) {
			return "ON"
		}
	}
	return "OFF"
}
