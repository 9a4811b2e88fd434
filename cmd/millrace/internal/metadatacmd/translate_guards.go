package metadatacmd

import (
	"fmt"
	"slices"

	"github.com/millrace-broker/millrace/internal/config"
)

// Kafka's controllers guard changes by their own files. Here a broker does their work, by its file.

// brokerFile is the settings of a broker that is no controller.
type brokerFile struct {
	path     string
	settings *config.Broker
}

func loadBrokerFiles(paths []string) (files []brokerFile, err error) {
	for _, path := range paths {
		settings, _, err := config.Load(config.Sources{File: path}) // Its own adoption gives the warnings.
		if err != nil {
			return nil, fmt.Errorf("--broker %s: %w", path, err)
		}
		if !settings.IsBroker() {
			return nil, fmt.Errorf("--broker %s: these are not a broker's settings", path)
		}
		files = append(files, brokerFile{path, settings})
	}
	return files, nil
}

// checkGuards refuses a controller unless the brokers' files are shown to guard what its own has guarded.
func (t translator) checkGuards(brokers []brokerFile) {
	own := t.settings
	if !own.Quorum().IsVoter || config.DeleteTopicEnable.Of(own) && !own.Quorum().HasACLs {
		return
	}
	if len(brokers) == 0 && t.hasMereBrokers() {
		t.report.refusef("this controller guards changes with %s or %s, and from now on only the brokers' files count; "+
			"add --broker with the settings file of each broker that is no controller, to have them compared",
			config.AuthorizerClassName.Key(), config.DeleteTopicEnable.Key())
	}
	for _, broker := range brokers {
		for _, remedy := range laxer(broker.settings, own) {
			t.report.refusef("%s would allow changes that this controller has refused; %s", broker.path, remedy)
		}
	}
}

// hasMereBrokers goes by the replicas, unless this node shows that the roles are kept apart.
func (t translator) hasMereBrokers() bool {
	brokers := map[int32]bool{}
	for _, topic := range t.Topics {
		for _, p := range topic.Partitions {
			for _, id := range p.Replicas {
				brokers[id] = true
			}
		}
	}
	unnamed := 0 // voters whose id the settings do not give
	for _, voter := range t.settings.Quorum().Voters {
		delete(brokers, voter.ID)
		if voter.ID == config.UnknownNode {
			unnamed++
		}
	}
	return !t.settings.IsBroker() || len(brokers) > unnamed
}

// laxer says what to change in a broker's settings, so that they are as strict as a controller's.
func laxer(broker, controller *config.Broker) (remedies []string) {
	if deletes := config.DeleteTopicEnable; deletes.Of(broker) && !deletes.Of(controller) {
		remedies = append(remedies, "set "+deletes.Key()+"=false there")
	}
	if !controller.Quorum().HasACLs {
		return remedies
	}
	if config.AuthorizerClassName.Of(broker) == "" {
		return append(remedies, "set "+config.AuthorizerClassName.Key()+" there")
	}
	if open := config.AllowEveryoneIfNoACLFound; open.Of(broker) && !open.Of(controller) {
		remedies = append(remedies, "set "+open.Key()+"=false there")
	}
	for _, user := range config.SuperUsers.Of(broker) {
		if !slices.Contains(config.SuperUsers.Of(controller), user) {
			remedies = append(remedies, fmt.Sprintf("take %q out of %s there, or add it here", user, config.SuperUsers.Key()))
		}
	}
	return remedies
}
