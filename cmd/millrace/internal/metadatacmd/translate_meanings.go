package metadatacmd

import "github.com/millrace-broker/millrace/internal/config"

// firstOfKafka4 is the metadata.version of Kafka 4.0.
const firstOfKafka4 = 22

// checkMeanings names the lines, and the gaps, of a broker's unchanged settings that would mean something else than under Kafka.
func (t translator) checkMeanings(settings *config.Broker) {
	if verify := config.TransactionPartitionVerificationEnable; !verify.Of(settings) && t.Features[transactionVersion] >= 2 {
		t.report.refusef("brokers: with %s=false, a producer that is not restarted could tear its transactions; remove that", verify.Key())
	}
	if ahead := config.LogMessageTimestampAfterMax; t.Features[metadataVersion] >= firstOfKafka4 && !ahead.IsSet(settings) {
		t.report.notef("Kafka 4 refuses records dated over an hour ahead; to keep that, set %s=3600000", ahead.Key())
	}
	if unclean := config.UncleanLeaderElectionEnable; !settings.Quorum().IsVoter && unclean.Of(t.settings) {
		t.report.notef("%s=true in this file takes effect, and can lose records; Kafka heeded only the controllers' files", unclean.Key())
	}
}

// checkControllersFile names the guards that Kafka's controller applies by its own file. Here a broker does its work.
func (t translator) checkControllersFile() {
	const advice = "from now on only the brokers' files count, so check that they have the same"
	if !config.DeleteTopicEnable.Of(t.settings) {
		t.report.notef("this controller has %s=false; %s", config.DeleteTopicEnable.Key(), advice)
	}
	if t.settings.Quorum().HasACLs {
		t.report.notef("this controller guards changes of topics, ACLs and users with %s, %s and %s; %s",
			config.AuthorizerClassName.Key(), config.SuperUsers.Key(), config.AllowEveryoneIfNoACLFound.Key(), advice)
	}
}
