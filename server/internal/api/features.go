package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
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
