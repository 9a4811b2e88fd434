package recovery

import "github.com/millrace-broker/millrace/internal/logdir"

// Marks is what the checkpoint files say about one log.
type Marks struct {
	RecoveryPoint, Start, HighWatermark, CleanedTo int64
}

// In returns the mark that a checkpoint file holds.
func (m *Marks) In(file string) *int64 {
	switch file {
	case logdir.RecoveryPointCheckpoint:
		return &m.RecoveryPoint
	case logdir.LogStartCheckpoint:
		return &m.Start
	case logdir.HighWatermarkCheckpoint:
		return &m.HighWatermark
	}
	return &m.CleanedTo
}

// Highest returns the largest of the marks.
func (m *Marks) Highest() int64 {
	return max(m.RecoveryPoint, m.Start, m.HighWatermark, m.CleanedTo)
}
