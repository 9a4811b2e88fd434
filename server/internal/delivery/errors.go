package delivery

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

var (
	// errReload ends a share-partition whose state is to be read again. A fetch goes on with its successor.
	errReload        = errcode.New(kerr.NotLeaderForPartition, "the state of the share-partition has been replaced")
	errUninitialized = errcode.New(kerr.UnknownTopicOrPartition, "the share group has not been assigned this partition")
	errNotHeld       = errcode.New(kerr.InvalidRecordState, "the member holds no records of this partition")
	errNoRenewal     = errcode.New(kerr.InvalidRecordState, "the group does not allow locks to be renewed")
	errNotSaved      = errcode.New(kerr.CoordinatorNotAvailable, "the acknowledgements were not replicated in time, and may yet take effect")
)

// clientError keeps epochs out of an error, as members name none. They look for the leader and ask again.
func clientError(err error) error {
	switch errcode.Of(err) {
	case kerr.FencedLeaderEpoch.Code, kerr.UnknownLeaderEpoch.Code, kerr.FencedStateEpoch.Code, kerr.InconsistentTopicID.Code:
		return kerr.NotLeaderForPartition
	default:
		return err
	}
}
