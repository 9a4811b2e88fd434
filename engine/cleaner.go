package engine

type compactionState struct{ cleanedTo int64 }
type cleaner struct{}

func newCleaner(*Engine) *cleaner { return &cleaner{} }
func (*cleaner) start()           {}
