package caddy

import "fmt"

const tarBlock = 512

// appendFile adds a file to an archive in GNU tar's format.
// archive/tar would take the program past its size limit.
func appendFile(archive []byte, path string, data []byte) []byte {
	const nameField, regularFile, longName = 100, '0', 'L'
	if len(path) >= nameField {
		archive = appendEntry(archive, "././@LongLink", longName, []byte(path+"\x00"))
		path = path[:nameField-1]
	}
	return appendEntry(archive, path, regularFile, data)
}

func appendEntry(archive []byte, name string, entryType byte, data []byte) []byte {
	var header [tarBlock]byte
	copy(header[0:], name)
	copy(header[100:], "0000644\x000000000\x000000000")                // mode, user, group
	copy(header[124:], fmt.Sprintf("%011o\x0000000000000", len(data))) // size, time
	copy(header[148:], "        ")                                     // the checksum counts itself as spaces
	header[156] = entryType
	copy(header[257:], "ustar  ")
	sum := 0
	for _, b := range header[:264] {
		sum += int(b)
	}
	copy(header[148:], fmt.Sprintf("%06o\x00", sum))

	archive = append(append(archive, header[:]...), data...)
	return append(archive, make([]byte, (tarBlock-len(data)%tarBlock)%tarBlock)...)
}

func endArchive(archive []byte) []byte { return append(archive, make([]byte, 2*tarBlock)...) }
