package metadatacmd

import (
	"context"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

// firstOfKafka4 is the metadata.version of Kafka 4.0.
const firstOfKafka4 = 22

// checkMeanings names the lines of a broker's unchanged settings that would mean something else than under Kafka.
func (t translator) checkMeanings(settings *config.Broker) {
	if verify := config.TransactionPartitionVerificationEnable; !verify.Of(settings) && t.Features[transactionVersion] >= 2 {
		t.report.refusef("brokers: with %s=false, a producer that is not restarted could tear its transactions; remove that", verify.Key())
	}
	if unclean := config.UncleanLeaderElectionEnable; !settings.Quorum().IsVoter && unclean.Of(t.settings) {
		t.report.notef("%s=true in this file takes effect, and can lose records; Kafka heeded only the controllers' files", unclean.Key())
	}
}

// addDefaults keeps Kafka 4's limit on timestamps, by which one record cannot hold up a partition's retention for years.
// A live setting would not do, as it would overrule the files of those brokers that have their own.
func (t translator) addDefaults(ctx context.Context) error {
	if t.Features[metadataVersion] < firstOfKafka4 {
		return nil
	}
	return znode.InheritDefaults(ctx, t.draft, map[string]string{config.LogMessageTimestampAfterMax.Key(): "3600000"})
}
