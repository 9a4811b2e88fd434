package rivals

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/wal"

	"github.com/millrace-broker/millrace/engine/recordlog"
)

type millraceStore struct{ *recordlog.Log }

func openMillrace(dir string) (store, error) {
	log, err := recordlog.Open(dir, "bench", nil)
	return millraceStore{log}, err
}

func (s millraceStore) append(value []byte) error {
	_, err := s.Append(recordlog.Record{Value: value})
	return err
}

func (s millraceStore) replay(visit func([]byte)) error {
	for record, err := range s.Records(recordlog.Oldest) {
		if err != nil {
			return err
		}
		visit(record.Value)
	}
	return nil
}

// walStore adds the group commit that the library leaves to its caller, without which 64 writers are as slow as one.
type walStore struct {
	*wal.Log
	writing sync.Mutex

	mu            sync.Mutex
	batch         *wal.Batch
	last, written uint64
}

func openWAL(dir string) (store, error) {
	log, err := wal.Open(dir, nil)
	if err != nil {
		return nil, err
	}
	last, err := log.LastIndex()
	return &walStore{Log: log, batch: &wal.Batch{}, last: last, written: last}, err
}

func (s *walStore) append(value []byte) error {
	s.mu.Lock()
	s.last++
	index := s.last
	s.batch.Write(index, value)
	s.mu.Unlock()

	s.writing.Lock()
	defer s.writing.Unlock()
	if s.written >= index {
		return nil
	}
	s.mu.Lock()
	batch := s.batch
	s.batch, s.written = &wal.Batch{}, s.last
	s.mu.Unlock()
	return s.WriteBatch(batch)
}

func (s *walStore) replay(visit func([]byte)) error {
	for index := uint64(1); index <= s.last; index++ {
		value, err := s.Read(index)
		if err != nil {
			return err
		}
		visit(value)
	}
	return nil
}

type pebbleStore struct {
	*pebble.DB
	last atomic.Uint64
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func openPebble(dir string) (store, error) {
	db, err := pebble.Open(dir, &pebble.Options{Logger: quiet{pebble.DefaultLogger}})
	return &pebbleStore{DB: db}, err
}

func (s *pebbleStore) append(value []byte) error {
	return s.Set(binary.BigEndian.AppendUint64(nil, s.last.Add(1)), value, pebble.Sync)
}

func (s *pebbleStore) replay(visit func([]byte)) error {
	it, err := s.NewIter(nil)
	if err != nil {
		return err
	}
	for it.First(); it.Valid(); it.Next() {
		visit(bytes.Clone(it.Value()))
	}
	return it.Close()
}
