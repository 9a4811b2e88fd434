package kraft

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/millrace-broker/millrace/segment/batch"
)

// The types of control records that matter here.
const (
	leaderChange   = 2
	snapshotFooter = 4
	voterSet       = 6
)

// replay applies batches to an image, in order.
type replay struct {
	*Image
	inRun bool     // a BeginTransactionRecord has not been ended
	run   []record // since then
	// atFooter says that the last record was the one that ends a snapshot.
	atFooter bool
}

type record struct {
	id   uint32
	body *fields
}

func (r *replay) addBatch(b batch.Batch) error {
	if b.Magic() != 2 || b.Codec() != batch.None {
		return fmt.Errorf("the batch at offset %d is compressed or of an old format, as none of KRaft's is", b.BaseOffset())
	}
	for rec, err := range b.Records(b.Size()) {
		r.atFooter = false
		if err == nil && b.IsControl() {
			r.addControl(rec.Key, rec.Value)
		} else if err == nil {
			err = r.add(rec.Value)
		}
		if err != nil {
			return fmt.Errorf("a record of the batch at offset %d: %w", b.BaseOffset(), err)
		}
	}
	return nil
}

func (r *replay) addControl(key, value []byte) {
	header, body := kbin.Reader{Src: key}, fields{Reader: kbin.Reader{Src: value}}
	header.Int16() // Both begin with a version.
	body.Int16()
	switch header.Int16() {
	case snapshotFooter:
		r.atFooter = true
	case leaderChange:
		body.Int32() // the leader
		r.Voters = body.count()
	case voterSet:
		r.Voters = body.count()
	}
}

func (r *replay) add(value []byte) error {
	id, body, err := openRecord(bytes.Clone(value)) // A run outlives the batch's buffer.
	switch {
	case err != nil:
		return err
	case id == beginRecord && r.inRun, (id == endRecord || id == abortRecord) && !r.inRun:
		return errors.New("it begins or ends a transaction out of turn")
	case id == beginRecord:
		r.inRun = true
	case id == abortRecord:
		r.inRun, r.run = false, nil
	case id == endRecord:
		for _, held := range r.run {
			if err := r.apply(held.id, held.body); err != nil {
				return err
			}
		}
		r.inRun, r.run = false, nil
	case r.inRun:
		r.run = append(r.run, record{id, body})
	default:
		return r.apply(id, body)
	}
	return nil
}
