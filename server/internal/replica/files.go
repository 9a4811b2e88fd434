package replica

// FilesInUse is that of the engine, for those who hold the results of many reads.
func (m *Manager) FilesInUse() (inUse, limit int) { return m.opts.Engine.FilesInUse() }
