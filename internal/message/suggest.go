package message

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
		if swapsNeighbours(word, lower) {
			distance = 1
		}
		winsTie := distance == bestDistance && candidate < best
		if distance < bestDistance || winsTie {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// swapsNeighbours reports whether two words differ only in the order of two adjacent letters.
func swapsNeighbours(a, b string) bool {
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
