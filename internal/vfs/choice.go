package vfs

// Choice is a file system among the options of a public package, which embeds it under an unexported name.
// It has no exported member, so only code in this module can see or set it.
type Choice struct{ fsys FS }

func (c *Choice) set(fsys FS) { c.fsys = fsys }

// Choose sets the file system in options that embed a Choice.
func Choose(options interface{ set(FS) }, fsys FS) { options.set(fsys) }

// Chosen returns the file system given to Choose, or nil.
func Chosen(c Choice) FS { return c.fsys }
