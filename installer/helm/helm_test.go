package helm

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

func TestCurrent(t *testing.T) {
	for statuses, want := range map[string][]int{
		"superseded deployed":                        {2},
		"superseded deployed failed pending-upgrade": {2, 3, 4},
		"failed failed":                              {2},
		"superseded uninstalled":                     nil,
	} {
		var records []*object.Object
		for i, status := range strings.Fields(statuses) {
			record := &object.Object{}
			record.SetLabels(map[string]string{"version": strconv.Itoa(i + 1), "status": status})
			records = append(records, record)
		}
		var got []int
		for _, record := range Current(records) {
			got = append(got, numberOf(record))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got the revisions %v, want %v", statuses, got, want)
		}
	}
}
