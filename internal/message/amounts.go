package message

import "fmt"

// Size words a number of bytes. It rounds down.
func Size[N int | int64](bytes N) string {
	switch size := int64(bytes); {
	case size >= 10<<30:
		return fmt.Sprintf("%d GiB", size>>30)
	case size >= 1<<20:
		return fmt.Sprintf("%.5g MiB", float64(size*10>>20)/10)
	case size >= 1<<10:
		return fmt.Sprintf("%d KiB", size>>10)
	}
	return Count(int(bytes), "byte")
}

// Count words a number of things, as in "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
