package main

import (
	"errors"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	insecureFlag = "kubelet-insecure-tls"
	caFlag       = "kubelet-certificate-authority"
	caFolder     = "/etc/kubelet-ca"
	caFile       = "ca.crt"
)

// setKubeletTrust says how the server verifies kubelets, and returns the ConfigMap that it then needs, or nil.
// It edits the rendered flags, since a value would replace the whole list that the chart's values may have.
func setKubeletTrust(server addon.Server, cfg config) (*kube.ConfigMap, error) {
	main := server.Main
	insecure := cfg.KubeletInsecureTLS != nil && *cfg.KubeletInsecureTLS
	switch {
	case insecure && cfg.KubeletCA != "":
		return nil, errors.New("kubeletCA verifies the kubelets, and kubeletInsecureTLS turns that off\nDrop one of them with --unset")
	case insecure:
		main.Args = addon.SetFlag(addon.SetFlag(main.Args, caFlag), insecureFlag, "true")
		return nil, nil
	case cfg.KubeletInsecureTLS != nil || cfg.KubeletCA != "":
		main.Args = addon.SetFlag(main.Args, insecureFlag)
	}
	if cfg.KubeletCA == "" {
		return nil, nil
	}
	if !strings.Contains(cfg.KubeletCA, "-----BEGIN CERTIFICATE-----") || strings.Contains(cfg.KubeletCA, "PRIVATE KEY-----") {
		return nil, errors.New("kubeletCA must hold certificates as PEM, and no private key\nGive the file with --set-file kubeletCA=ca.crt")
	}
	ca := kube.NewConfigMap(kube.Name(server.Name(), "kubelet-ca")).Set(caFile, cfg.KubeletCA)
	volume := ca.Volume()
	server.Pod().Volumes = append(server.Pod().Volumes, volume)
	main.VolumeMounts = append(main.VolumeMounts, k8s.VolumeMount{Name: volume.Name, MountPath: caFolder, ReadOnly: true})
	main.Args = addon.SetFlag(main.Args, caFlag, caFolder+"/"+caFile)
	server.RollWith(cfg.KubeletCA)
	return ca, nil
}

func skipsVerification(server addon.Server) bool {
	value, found := addon.Flag(server.Main.Args, insecureFlag)
	on, _ := strconv.ParseBool(value) // metrics-server refuses what is malformed
	return found && (value == "" || on)
}
