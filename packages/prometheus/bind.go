package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// Each binding keeps a copy of its files in a Secret with this label, whose value is the instance's name. Unlike its
// keys in the shared ConfigMap, the Secret goes whenever the binding does, and a plan can be sure of what it holds.
const receiptLabel = "prometheus.kpkg.dev/instance"

func bind(c *sdk.Context, cfg config, b sdk.Binding) error {
	var request kube.MetricsRequest
	if err := sdk.ReadRequest(b, &request); err != nil {
		return err
	}
	files, err := registration(b, request, cfg.SampleLimit)
	if err != nil {
		return fmt.Errorf("its request is refused: %w\nThat is a fault in the package of %s", err, b.Instance)
	}
	// No instance's name has a dot, so this is no other binding's or instance's Secret.
	receipt := files.secret("binding." + c.Name + "." + b.Dependent)
	receipt.Object.Metadata.Labels = map[string]string{receiptLabel: c.Name}
	earlier, err := sdk.Get[k8s.Secret](c, receipt.Ref().Name)
	if errors.Is(err, sdk.ErrNotFound) || err == nil && !maps.Equal(filesOf(earlier), files) {
		err = loadIfReady(c, files, len(request.Rules) > 0)
	}
	if err != nil {
		return err
	}
	if err := setRegistrations(c, files); err != nil {
		return err
	}
	return errors.Join(c.Apply(receipt), c.Export("job", jobOf(b)))
}

// unbind keeps the samples even on a purge: they go with the retention, and deleting them would take the admin API.
func unbind(c *sdk.Context, _ config, b sdk.Binding) error {
	scrape, rules := fileNames(b)
	files := fileSet{scrape: "", rules: ""}
	err := setRegistrations(c, files)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	// The pod comes to see the ConfigMap in any case, so this is no reason to keep a dependent from leaving.
	if err := loadIfReady(c, files, false); err != nil {
		c.Warn("Prometheus may go on scraping " + b.Instance + " for a while: " + err.Error())
	}
	return nil
}

// loadIfReady lets a dependent come and go while Prometheus is down, unless it brings text that promtool has to judge first.
func loadIfReady(c *sdk.Context, files fileSet, hasRules bool) error {
	e, err := exported(c)
	if err != nil {
		return err
	}
	answer, err := c.HTTP(sdk.Request{Service: e.Server, Path: "/-/ready"})
	// If no request gets through, a command still may.
	down := err == nil && answer.Known() && answer.Code() != 200
	switch {
	case down && hasRules:
		return fmt.Errorf("its rules can't be validated, as Prometheus is not ready\nSee `kpkg status %s -n %s`, and mend or remove that first", c.Name, c.Namespace)
	case down:
		c.Warn("Prometheus is not ready, and will load this change when it is")
		return nil
	}
	return e.load(c, someFiles, files)
}

// setRegistrations writes files to the shared ConfigMap, and drops the empty ones from it.
func setRegistrations(c *sdk.Context, files fileSet) error {
	data := map[string]*string{}
	for name, text := range files {
		data[name] = nil
		if text != "" {
			data[name] = &text
		}
	}
	target := sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: registrationsName(c)}
	return c.Patch(target, sdk.PatchMerge, map[string]map[string]*string{"data": data})
}

func filesOf(secret *k8s.Secret) fileSet {
	files := fileSet{}
	for name, data := range secret.Data {
		files[name] = string(data)
	}
	return files
}

// readRegistrations returns the files that the bindings have made, and those in the shared ConfigMap.
func readRegistrations(c *sdk.Context) (wanted, stored fileSet, err error) {
	receipts, err := sdk.List[k8s.Secret](c, receiptLabel+"="+c.Name)
	if err != nil {
		return nil, nil, err
	}
	wanted = fileSet{}
	for i := range receipts {
		maps.Copy(wanted, filesOf(&receipts[i]))
	}
	shared, err := sdk.Get[k8s.ConfigMap](c, registrationsName(c))
	if errors.Is(err, sdk.ErrNotFound) {
		return wanted, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	return wanted, shared.Data, nil
}

// orphanedFiles returns, as empty ones, the files of dependents that have left without the unbind code.
func orphanedFiles(c *sdk.Context) (fileSet, error) {
	if c.From == nil {
		return nil, nil
	}
	wanted, stored, err := readRegistrations(c)
	orphans := fileSet{}
	for name := range stored {
		if _, known := wanted[name]; !known {
			orphans[name] = ""
		}
	}
	return orphans, err
}

// checkRegistrations finds what drift can't, as the shared ConfigMap's keys are in no record.
func checkRegistrations(c *sdk.Context) error {
	wanted, stored, err := readRegistrations(c)
	if err != nil {
		return err
	}
	var differing []string
	for _, files := range []fileSet{wanted, stored} {
		for name := range files {
			if wanted[name] != stored[name] && !slices.Contains(differing, name) {
				differing = append(differing, name)
			}
		}
	}
	if len(differing) == 0 {
		return nil
	}
	slices.Sort(differing)
	return fmt.Errorf("ConfigMap/%s differs from what the dependents have registered, in %s\nTo write it again, run `kpkg reinstall %s -n %s`",
		registrationsName(c), strings.Join(differing, ", "), c.Name, c.Namespace)
}
