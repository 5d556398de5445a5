package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Image     string   `json:"image" doc:"Image of kpkg, from make dist or make image" required:"true" min:"1"`
	To        string   `json:"to" doc:"Where the backups go, as s3://BUCKET/PREFIX" required:"true" pattern:"^s3://[^/\\s]+(/[^\\s]*)?$"`
	Instances []string `json:"instances" doc:"The instances to save; by default all of the namespace" pattern:"^[a-z0-9][-a-z0-9]*$"`
	Schedule  string   `json:"schedule" doc:"When, in cron's form, such as 0 3 * * * or @hourly" default:"0 3 * * *"`
	TimeZone  string   `json:"timeZone" doc:"Zone of the schedule, such as Europe/Paris" default:"Etc/UTC" min:"1"`
	Keep      int      `json:"keep" doc:"How many backups to keep; 0 deletes none" default:"14" min:"0"`
	Deadline  string   `json:"deadline" doc:"How long a backup may take before it is stopped, and counts as overdue" default:"2h"`

	Recipients []string `json:"recipients" doc:"age public keys to encrypt to, so that the cluster can't read its backups" pattern:"^age1[a-z0-9]+$"`
	Passphrase string   `json:"passphrase" doc:"Passphrase to encrypt with, in place of recipients" secret:"true"`

	Endpoint   string `json:"endpoint" doc:"URL of the S3 server; by default AWS's" pattern:"^(https?://[^/\\s]+/?)?$"`
	Region     string `json:"region" doc:"The bucket's region; by default the server is asked"`
	AccessKey  string `json:"accessKey" doc:"ID of the key for S3" secret:"true"`
	SecretKey  string `json:"secretKey" doc:"Its secret" secret:"true"`
	FromSecret string `json:"fromSecret" doc:"Existing Secret whose keys become variables, such as AWS_SECRET_ACCESS_KEY or KPKG_BACKUP_PASSPHRASE" secretName:"true"`
	CA         string `json:"ca" doc:"Certificate of the CA that has signed the S3 server's, in PEM form"`

	HelperImage string         `json:"helperImage" doc:"Image of busybox that copies the claims of packages with no backup code"`
	Resources   kube.Resources `json:"resources" doc:"CPU and memory; by default a backup requests 100m and 192Mi"`
}

// validate returns the deadline.
func (cfg config) validate() (time.Duration, error) {
	deadline, err := time.ParseDuration(cfg.Deadline)
	switch {
	case err != nil || deadline < time.Second:
		return 0, fmt.Errorf("deadline is %q: write it as in 30m or 2h", cfg.Deadline)
	case strings.HasSuffix(cfg.To, ".backup"):
		return 0, errors.New("to names one file, and each backup needs its own: give a prefix, as in s3://BUCKET/prod")
	case !strings.HasPrefix(cfg.Schedule, "@") && len(strings.Fields(cfg.Schedule)) != 5:
		return 0, fmt.Errorf("schedule is %q: give minute, hour, day, month and weekday, as in '0 3 * * *', or a word such as @daily", cfg.Schedule)
	case len(cfg.Recipients) > 0 && cfg.Passphrase != "":
		return 0, errors.New("recipients and passphrase can't both be set, as age takes one or the other: leave one out, or drop an earlier one with --unset")
	case len(cfg.Recipients) == 0 && cfg.Passphrase == "" && cfg.FromSecret == "":
		return 0, errors.New("a backup is always encrypted: set recipients to a public key from age-keygen, or set passphrase. Keep the key outside the cluster")
	case (cfg.AccessKey == "") != (cfg.SecretKey == ""):
		return 0, errors.New("accessKey and secretKey go together: set both")
	}
	return deadline, nil
}
