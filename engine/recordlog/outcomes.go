package recordlog

import (
	"github.com/millrace-broker/millrace/segment/batch"
)

// lookAheadBytes is read at the least, so that small transactions do not each cost a search.
const lookAheadBytes = 4 << 20

// outcomes finds how transactions have ended, by reading ahead for their markers. It reads each batch once.
type outcomes struct {
	scanned int64              // The markers below it have been seen.
	markers map[int64][]marker // By producer, in order.
}

type marker struct {
	offset int64
	commit bool
}

// of returns the marker that ends a batch's transaction, if there is one below limit. Batches must be asked for in order.
func (o *outcomes) of(b batch.Batch, log source, limit int64) (m marker, decided bool, err error) {
	producer, end := b.ProducerID(), b.LastOffset()+1
	if o.scanned < end {
		o.scanned, o.markers = end, map[int64][]marker{}
	}
	for len(o.markers[producer]) > 0 && o.markers[producer][0].offset < end {
		o.markers[producer] = o.markers[producer][1:]
	}
	if len(o.markers[producer]) == 0 {
		delete(o.markers, producer)
		err = o.scan(producer, log, limit)
	}
	if found := o.markers[producer]; len(found) > 0 {
		return found[0], true, nil
	}
	return m, false, err
}

func (o *outcomes) scan(producer int64, log source, limit int64) error {
	bytes := 0
	for b, err := range log.Batches(o.scanned, limit) {
		if err != nil {
			return err
		}
		if b.IsControl() && b.Count() > 0 { // Compaction empties a marker once its records are gone.
			m, err := b.Marker()
			if err != nil {
				return err
			}
			o.markers[b.ProducerID()] = append(o.markers[b.ProducerID()], marker{b.BaseOffset(), m.Commit})
		}
		o.scanned = b.LastOffset() + 1
		if bytes += len(b); bytes >= lookAheadBytes && len(o.markers[producer]) > 0 {
			break
		}
	}
	return nil
}
