package embedded

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"syscall"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// load opens the existing file and passes each node to restore, in path order.
func (f *file) load(restore func(path string, n *node) error) (zxidLimit int64, err error) {
	err = survivingDamage(func() (err error) {
		zxidLimit, err = f.read(restore)
		return err
	})
	if err == nil {
		return zxidLimit, nil
	}
	_ = f.close() // nothing was written, and err says more
	if errors.Is(err, bolterrors.ErrTimeout) {
		return 0, fmt.Errorf("the metadata store %s is in use by another process", f.path)
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem {
		return 0, fmt.Errorf("opening the metadata store %s: %w", f.path, err)
	}
	return 0, fmt.Errorf("the metadata store %s is damaged (%w): move it away, then run "+
		"'millrace metadata import' with an export, or 'millrace metadata rebuild'", f.path, err)
}

func (f *file) read(restore func(path string, n *node) error) (zxidLimit int64, err error) {
	info, err := os.Stat(f.path)
	if err != nil {
		return 0, err
	}
	if info.Size() == 0 { // bbolt would take it for a new file
		return 0, errors.New("it is empty")
	}
	f.allocatedBytes = info.Size()
	if err := f.open(f.path); err != nil {
		return 0, err
	}
	var sum summary
	err = f.db.View(func(tx *bolt.Tx) error {
		bucket := tx.Bucket(bucketName)
		if bucket == nil {
			return errors.New("it is not in a format that this version knows")
		}
		if _, err := decodeRecord(summaryKey, bucket.Get(summaryKey), &sum); err != nil {
			return fmt.Errorf("summary: %w", err)
		}
		if err := f.readNodes(bucket, sum.NodeCount, restore); err != nil {
			return err
		}
		return checkPages(tx)
	})
	return sum.ZxidLimit, err
}

func (f *file) readNodes(bucket *bolt.Bucket, count int64, restore func(path string, n *node) error) error {
	var previous []byte
	cursor := bucket.Cursor()
	for key, value := cursor.First(); bytes.HasPrefix(key, []byte("/")); key, value = cursor.Next() {
		if len(key) > maxPathBytes || bytes.Compare(key, previous) <= 0 || bucket.Get(key) == nil {
			return errors.New("its keys are out of order")
		}
		n, err := decodeNode(key, value)
		if err == nil {
			err = restore(string(key), n)
		}
		if err != nil {
			return fmt.Errorf("znode %.200q: %w", key, err)
		}
		previous = key
		f.nodeCount++
	}
	if f.nodeCount != count {
		return fmt.Errorf("it holds %d of %d znodes", f.nodeCount, count)
	}
	return nil
}

// checkPages finds damage that spares the records but would make a later write
// destroy them, such as a page in use that is also listed as free.
func checkPages(tx *bolt.Tx) (err error) {
	// bbolt's check would allocate for as many pages as a header claims.
	const firstDataPage = 2
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := firstDataPage; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type != "free" {
			id += page.OverflowCount
			if id >= pages {
				return fmt.Errorf("page %d runs past the end", page.ID)
			}
		}
	}
	for problem := range tx.Check(bolt.WithKVStringer(lengthsOnly{})) { // the channel must be drained
		err = cmp.Or(err, problem)
	}
	return err
}

// lengthsOnly describes keys and values without reading them. The check runs on
// a goroutine of bbolt's, where a fault would end the process.
type lengthsOnly struct{}

func (lengthsOnly) KeyToString(key []byte) string     { return fmt.Sprint(len(key), " bytes") }
func (lengthsOnly) ValueToString(value []byte) string { return fmt.Sprint(len(value), " bytes") }

// survivingDamage runs work that uses bbolt, which trusts its pages: damage
// shows as a panic, or as a fault in the mapping.
func survivingDamage(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%.200s", fmt.Sprint(cause))
		}
	}()
	return work()
}
