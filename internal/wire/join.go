package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// joinTag is an empty tagged field of a transaction in AddPartitionsToTxn, with the number of catchUpTag.
const joinTag = catchUpTag

// MarkAsJoin says that a broker adds the partitions, for a producer of transactions v2. Kafka 4
// infers that from the request's version, but a program that adds its own may use that version too.
func MarkAsJoin(t *kmsg.AddPartitionsToTxnRequestTransaction) { t.UnknownTags.Set(joinTag, []byte{}) }

// IsJoin reports whether [MarkAsJoin] was called.
func IsJoin(t *kmsg.AddPartitionsToTxnRequestTransaction) (marked bool) {
	t.UnknownTags.Each(func(tag uint32, _ []byte) { marked = marked || tag == joinTag })
	return marked
}
