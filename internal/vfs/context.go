package vfs

import "context"

type contextKey struct{}

// NewContext has an engine that is opened under the returned context use fsys.
// It lets tests outside that package simulate the disk, with no option in its API.
func NewContext(ctx context.Context, fsys FS) context.Context {
	return context.WithValue(ctx, contextKey{}, fsys)
}

// FromContext returns the file system given to NewContext, or nil.
func FromContext(ctx context.Context) FS {
	fsys, _ := ctx.Value(contextKey{}).(FS)
	return fsys
}
