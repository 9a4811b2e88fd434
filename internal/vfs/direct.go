package vfs

import "unsafe"

// BlockSize is a multiple of the sector size of every common disk. A power cut
// during a write of whole blocks leaves the other blocks of the file as they were.
const BlockSize = 4096

// AlignedBuffer returns n zero bytes that begin at a multiple of BlockSize, as a Direct file needs.
func AlignedBuffer(n int) []byte {
	buffer := make([]byte, n+BlockSize)
	skip := int(-uintptr(unsafe.Pointer(&buffer[0])) % BlockSize)
	return buffer[skip : skip+n : skip+n]
}
