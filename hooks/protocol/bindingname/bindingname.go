// Package bindingname names the binding of a dependent in another namespace than its provider's.
// It is apart from the protocol so that programs, which are only told the name, don't link SHA-256.
package bindingname

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// Remote returns the name for the instance whose record is in a namespace.
//
// Providers name databases after it, so it must never change. It has at most 32 characters, and ends in "-ns" and a hash, as
// neither joining nor shortening keeps names apart. Once a provider's record is lost, the name alone says whose
// the data is, so the hash must be one that nobody can match by choosing an instance's name.
func Remote(namespace, name string) string {
	const readable, hashBytes = 13, 8
	text, hash := name+"-"+namespace, sha256.Sum256([]byte(namespace+"/"+name))
	return fmt.Sprintf("%s-ns%x", strings.TrimSuffix(text[:min(len(text), readable)], "-"), hash[:hashBytes])
}

var ending = regexp.MustCompile(`-ns[0-9a-f]{16}`)

// HasRemote reports whether a text contains a name of the form that [Remote] returns.
func HasRemote(text string) bool { return ending.MatchString(text) }
