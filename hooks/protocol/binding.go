package protocol

// RemoteDependent returns [Binding.Dependent] for an instance whose record is in another namespace than its provider's.
//
// Providers name databases after it, so it must never change. It has at most 32 characters, and ends in "-ns" and a hash, as
// neither joining nor shortening keeps names apart. kpkg refuses a dependent whose name another already has.
func RemoteDependent(namespace, name string) string {
	const readable, digits = 21, "0123456789abcdef"
	// FNV-1a, by hand, as every program links this package.
	hash := uint32(2166136261)
	for _, b := range []byte(namespace + "/" + name) {
		hash = (hash ^ uint32(b)) * 16777619
	}
	text := []byte(name + "-" + namespace)
	text = text[:min(len(text), readable)]
	if text[len(text)-1] != '-' {
		text = append(text, '-')
	}
	text = append(text, "ns"...)
	for shift := 28; shift >= 0; shift -= 4 {
		text = append(text, digits[hash>>shift&15])
	}
	return string(text)
}
