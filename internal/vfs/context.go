package vfs

import "context"

type contextKey struct{}

// NewContext has an engine that is opened under the returned context use fsys.
// It lets tests simulate the disk, and commands keep owners, with no option in the engine's API.
func NewContext(ctx context.Context, fsys FS) context.Context {
	return context.WithValue(ctx, contextKey{}, fsys)
}

// FromContext returns the file system given to NewContext, or nil.
func FromContext(ctx context.Context) FS {
	fsys, _ := ctx.Value(contextKey{}).(FS)
	return fsys
}
