package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// eligibleTag is an empty tagged field of our own, in a partition of a LeaderAndIsr request or of an AlterPartition
// response. With it the controller tells a leader that replicas outside the in-sync set may be elected.
const eligibleTag = catchUpTag + 2

// MarkEligible sets the field.
func MarkEligible(tags *kmsg.Tags) { tags.Set(eligibleTag, nil) }

// HasEligible reports whether the tags hold the field.
func HasEligible(tags *kmsg.Tags) bool { return hasTag(tags, eligibleTag) }

func hasTag(tags *kmsg.Tags, wanted uint32) (found bool) {
	tags.Each(func(tag uint32, _ []byte) { found = found || tag == wanted })
	return found
}
