package planfile

import (
	"bytes"
	"encoding/hex"
	"encoding/json"

	"golang.org/x/crypto/scrypt"

	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// The costs of scrypt are those for an interactive login. They are part of the format.
const (
	scryptCost      = 1 << 14
	scryptBlockSize = 8
	sealBytes       = 16
)

// seal stands for data that may hold a weak password, so it is a password hash, with the file's own salt.
func (f *File) seal(data []byte) string {
	key, _ := scrypt.Key(data, []byte(f.Salt), scryptCost, scryptBlockSize, 1, sealBytes) // it refuses only other costs
	return hex.EncodeToString(key)
}

// inputs is all that the user has given a change. Its encoding is part of the format.
type inputs struct {
	Digest   string          `json:"digest,omitempty"`
	Values   json.RawMessage `json:"values,omitempty"`
	Integers []string        `json:"integers,omitempty"`
	Patches  []state.Patch   `json:"patches,omitempty"`
	Serves   state.Consent   `json:"serves,omitempty"`
	Use      state.Choices   `json:"use,omitempty"`
	Args     []string        `json:"args,omitempty"`
}

func inputsOf(m *plan.Member) []byte {
	var given inputs
	if target := m.Change.Target; target != nil {
		input := target.Input
		given = inputs{Values: input.Values, Integers: input.Integers, Patches: input.Patches, Serves: input.Serves, Use: input.Use}
		// A base package's digest changes with each build of kpkg.
		if target.Origin.Repository != repoindex.Base {
			given.Digest = target.Digest
		}
	}
	if m.Change.Action != nil {
		given.Args = m.Change.Action.Args
	}
	return canonical(given)
}

// content is what a change writes and overwrites. Its encoding is part of the format.
type content struct {
	// Data tells the instance from an earlier or a later one of its name.
	Data    string   `json:"data,omitempty"`
	Objects []writes `json:"objects,omitempty"`
}

type writes struct {
	// Digests are those of the manifests and patches, and the UID of data that is deleted.
	Digests     []string       `json:"digests,omitempty"`
	Overwritten map[string]any `json:"overwritten,omitempty"`
}

func contentOf(m *plan.Member) []byte {
	all := content{Data: m.Change.Record.DataID}
	for _, o := range changedObjects(m) {
		w := writes{Overwritten: overwritten(o)}
		for _, write := range m.Approval.Writes[o.ObjectID] {
			if write.Action == ssa.Delete || !varies(m, o) {
				w.Digests = append(w.Digests, write.Digest)
			}
		}
		all.Objects = append(all.Objects, w)
	}
	return canonical(all)
}

// canonical encodes as JSON with sorted keys, also within what was encoded already.
func canonical[T inputs | content](value T) []byte {
	encoded, _ := json.Marshal(value) // all of it has come from JSON
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var decoded any
	_ = decoder.Decode(&decoded) // it was just encoded
	encoded, _ = json.Marshal(decoded)
	return encoded
}
