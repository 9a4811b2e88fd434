package engine

// FilesInUse returns how many descriptors cannot be closed just now, and Options.MaxOpenFiles.
// A Range keeps its file in use until it is released, so whoever holds many must watch the limit.
func (e *Engine) FilesInUse() (inUse, limit int) { return e.fs.Pinned(), e.opts.MaxOpenFiles }
