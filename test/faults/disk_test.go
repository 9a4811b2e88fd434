//go:build integration && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-broker/millrace/segment/batch"
	"github.com/millrace-broker/millrace/test/internal/history"
)

// segments returns the paths of a replica's log files, oldest first.
func (n *node) segments(p history.Partition) []string {
	paths, _ := filepath.Glob(filepath.Join(n.disk.Outside, "*", p.String(), "*.log")) // the pattern is sound
	return paths
}

// wholeBatches returns the batches of a segment, up to any torn one.
func wholeBatches(path string) (batches []batch.Batch, err error) {
	data, err := os.ReadFile(path)
	for len(data) > 0 {
		b, rest, torn := batch.Next(data)
		if torn != nil {
			break
		}
		batches, data = append(batches, b), rest
	}
	return batches, err
}

// batches returns a replica's batches, all of which must be sound.
func (n *node) batches(p history.Partition) (all []batch.Batch, err error) {
	for _, path := range n.segments(p) {
		batches, err := wholeBatches(path)
		if err != nil {
			return nil, err
		}
		for _, b := range batches {
			if err := b.CheckCRC(); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		all = append(all, batches...)
	}
	return all, nil
}

func (n *node) storedBatches(p history.Partition) (stored []history.Batch, err error) {
	batches, err := n.batches(p)
	for _, b := range batches {
		stored = append(stored, history.Batch{LastOffset: b.LastOffset(), LeaderEpoch: b.LeaderEpoch(), CRC: b.CRC()})
	}
	return stored, err
}

func (n *node) wipe() (err error) {
	for _, name := range logDirs {
		err = errors.Join(err, os.RemoveAll(filepath.Join(n.disk.Outside, name)))
	}
	return err
}

// breakLogDir makes every path in a log directory fail, and returns how to undo that.
func (n *node) breakLogDir(name string) (mend func() error, err error) {
	dir := filepath.Join(n.disk.Outside, name)
	aside := dir + ".aside"
	mend = func() error { return errors.Join(os.Remove(dir), os.Rename(aside, dir)) }
	return mend, errors.Join(os.Rename(dir, aside), os.WriteFile(dir, nil, 0o644))
}
