package protocol

// ManagedByCloud reports whether an object's labels say that the cluster's provider keeps it as it wants it, and so would undo any change.
func ManagedByCloud(labels map[string]string) bool {
	manager := labels["app.kubernetes.io/managed-by"]
	hasAddonManager := labels["addonmanager.kubernetes.io/mode"] != "" // GKE and AKS
	return hasAddonManager || manager == "EKS" || manager == "aks" || labels["kubernetes.azure.com/managedby"] != ""
}
