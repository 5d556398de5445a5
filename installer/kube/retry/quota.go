package retry

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newQuotaRetryBudget allows for the controller to count what a new quota covers. Until then, the quota refuses every write.
const newQuotaRetryBudget = 15 * time.Second

// conflictingQuota names the quota that a write was refused for, or is empty. Admission charges a write to the quota's
// status, and passes on the 409 if another write got there first. The refused write has not been stored.
func conflictingQuota(request *http.Request, a attempt) string {
	var status metav1.Status
	if a.err != nil || a.response.StatusCode != http.StatusConflict || json.Unmarshal(a.body, &status) != nil {
		return ""
	}
	// OpenShift has clusterresourcequotas too.
	subject, isConflict := strings.CutPrefix(status.Message, "Operation cannot be fulfilled on ")
	resource, rest, _ := strings.Cut(subject, ` "`)
	resource, _, _ = strings.Cut(resource, ".")
	name, _, _ := strings.Cut(rest, `"`)
	isQuota := resource == "resourcequotas" || resource == "clusterresourcequotas"
	if !isConflict || !isQuota || strings.HasSuffix(request.URL.Path, "/"+resource+"/"+name) {
		return ""
	}
	return name
}
