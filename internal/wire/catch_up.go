package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	catchUpTag  = 0x4d52 // "MR", far above the tags that Kafka gives out
	catchUpSize = 4*8 + 2
)

// CatchUp is a tagged field of our own in a partition of a Fetch response. A leader sends it
// to a follower that has fallen behind, also with OFFSET_OUT_OF_RANGE. Apache Kafka skips it.
type CatchUp struct {
	// HoldID stays the same while no tombstone or marker is removed ahead of the follower.
	HoldID int64
	// PurgedTo is an offset from which none has been removed.
	PurgedTo int64
	// Target is the offset at which the follower will have caught up.
	Target int64
	// AgeMs is the least time since the records reached the cluster.
	AgeMs         int64
	StartsSegment bool
	// Incomplete means that the leader's log has lost records.
	Incomplete bool
}

func (c *CatchUp) appendTag(dst []byte) []byte {
	dst = kbin.AppendUvarint(dst, catchUpTag)
	dst = kbin.AppendUvarint(dst, catchUpSize)
	dst = kbin.AppendInt64(dst, c.HoldID)
	dst = kbin.AppendInt64(dst, c.PurgedTo)
	dst = kbin.AppendInt64(dst, c.Target)
	dst = kbin.AppendInt64(dst, c.AgeMs)
	dst = kbin.AppendBool(dst, c.StartsSegment)
	return kbin.AppendBool(dst, c.Incomplete)
}

// CatchUpIn returns the field, if the tags hold a sound one.
func CatchUpIn(tags *kmsg.Tags) (c CatchUp, found bool) {
	tags.Each(func(tag uint32, field []byte) {
		if tag == catchUpTag {
			r := kbin.Reader{Src: field}
			c = CatchUp{
				HoldID: r.Int64(), PurgedTo: r.Int64(), Target: r.Int64(), AgeMs: r.Int64(),
				StartsSegment: r.Bool(), Incomplete: r.Bool(),
			}
			found = r.Ok() && c.HoldID > 0 && c.PurgedTo >= 0 && c.AgeMs >= 0
		}
	})
	return c, found
}
