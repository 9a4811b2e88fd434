package simulation

import (
	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/segment/batch"
)

// mirror is what a replica's log holds, kept up after each step by reading only what is new.
type mirror struct {
	log    *engine.Log
	bounds engine.Bounds
	values map[int64]string
}

func (m *mirror) update(log *engine.Log) (changed bool, err error) {
	if m.log != log {
		*m, changed = mirror{log: log, values: map[int64]string{}}, true
	}
	if log == nil || log.Bounds() == m.bounds {
		return changed, nil
	}
	before := m.bounds
	m.bounds = log.Bounds()
	for offset := m.bounds.End; offset < before.End; offset++ {
		delete(m.values, offset)
	}
	for offset := max(before.End, m.bounds.Start); offset < m.bounds.End && err == nil; offset++ {
		m.values[offset], err = valueAt(log, offset)
	}
	return true, err
}

// lacks reports whether a record is neither in the log nor deleted from its start.
func (m *mirror) lacks(offset int64, value string) bool {
	return offset >= m.bounds.Start && m.values[offset] != value
}

// valueAt returns "" for an offset that holds no record.
func valueAt(log *engine.Log, offset int64) (string, error) {
	var records engine.Range
	if err := log.Read(offset, engine.ReadOptions{MaxBytes: 1, AtLeastOne: true, Isolation: engine.ReadToEnd}, &records); err != nil {
		return "", err
	}
	defer records.Release()
	data, err := bytesOf(&records)
	if err != nil || len(data) == 0 {
		return "", err
	}
	first, _, err := batch.Next(data)
	if err != nil {
		return "", err
	}
	for record, err := range first.Records(len(data)) {
		if err != nil || record.Offset == offset {
			return string(record.Value), err
		}
	}
	return "", nil
}

func bytesOf(records *engine.Range) (data []byte, err error) {
	if data = make([]byte, records.Len()); len(data) > 0 {
		_, err = records.ReadAt(data, 0)
	}
	return data, err
}
