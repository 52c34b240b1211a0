//go:build linux && cgo

// Package malloc measures the C heap, which the runtime allocates from. Tests can't use cgo themselves.
package malloc

// #include <malloc.h>
import "C"

// InUse is the number of bytes that malloc has handed out.
func InUse() int {
	info := C.mallinfo2()
	return int(info.uordblks + info.hblkhd)
}
