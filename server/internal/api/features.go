package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/server/internal/errcode"
	"github.com/millrace-broker/millrace/server/internal/feature"
)

// firstAPIVersionsWithLevelZero is the first whose clients can read a supported range that begins at 0.
const firstAPIVersionsWithLevelZero = 4

// featureLevels is what Kafka calls the features.
var featureLevels = []struct {
	name  string
	level int16
	needs kafka.Features
}{
	{"group.version", 1, kafka.NewGroups},
	{"share.version", 1, kafka.NewGroups},
	{"transaction.version", 2, kafka.TransactionsV2},
}

var errNoNewGroups = errcode.New(kerr.UnsupportedVersion, "the cluster offers no consumer or share groups, as some broker cannot serve them")

// checkNewGroups comes before whatever could make such a group. Members that it has may carry on, and leave.
func (s *Server) checkNewGroups() error {
	return unless(s.Features().Has(kafka.NewGroups), errNoNewGroups)
}

// firstOfV2 has the versions that are not advertised without transactions v2, since a client may
// simply take the newest. They are served all the same, on connections that were told of them earlier.
var firstOfV2 = map[kmsg.Key]int16{
	kmsg.Produce: firstProduceOfV2, kmsg.TxnOffsetCommit: firstTxnOffsetCommitOfV2,
	kmsg.EndTxn: firstEndTxnOfV2, kmsg.WriteTxnMarkers: firstWriteTxnMarkersOfV2,
}

// withholdVersions lowers the advertised versions to what the features allow.
func withholdVersions(keys []kmsg.ApiVersionsResponseApiKey, features kafka.Features) {
	for i := range keys {
		if first, found := firstOfV2[kmsg.Key(keys[i].ApiKey)]; found && !features.Has(kafka.TransactionsV2) {
			keys[i].MaxVersion = first - 1
		}
	}
}

// describeFeatures gives the offered features as both supported and finalized.
func describeFeatures(resp *kmsg.ApiVersionsResponse, version int16, offer feature.Offer) {
	resp.FinalizedFeaturesEpoch = offer.Epoch
	for _, f := range featureLevels {
		if !offer.Features.Has(f.needs) {
			continue
		}
		if version >= firstAPIVersionsWithLevelZero {
			resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MaxVersion: f.level})
		}
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{
			Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level,
		})
	}
}
