package pkgformat

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the known word that word is most likely a slip for, or "".
func Suggest(word string, known []string) string {
	if word == "" || len(word) > 256 {
		return ""
	}
	word = strings.ToLower(word)
	allowed := 1
	if len(word) >= 4 {
		allowed = max(2, len(word)/4)
	}
	best, bestDistance := "", allowed+1
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if len(word) >= 4 && strings.HasPrefix(lower, word) {
			distance = min(distance, allowed)
		}
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
