package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// shortageTag is an empty tagged field of our own, in a partition of a LeaderAndIsr response.
// With it a broker says that it refused the role only for want of space or descriptors, and has lost nothing.
const shortageTag = catchUpTag + 3

// MarkShortage sets the field.
func MarkShortage(tags *kmsg.Tags) { tags.Set(shortageTag, nil) }

// HasShortage reports whether the tags hold the field.
func HasShortage(tags *kmsg.Tags) bool { return hasTag(tags, shortageTag) }
