package metadatacmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
)

// newIdentity makes up the ids of a broker whose directories have logs and name no owner, as when a program wrote them.
func newIdentity(settings *config.Broker, brokerDirs [][]string) (identity metaprops.File, needed bool, err error) {
	if _, found, err := identify(brokerDirs[0]); found || err != nil || len(brokerDirs) > 1 {
		return identity, false, err
	}
	needed = slices.ContainsFunc(brokerDirs[0], func(dir string) bool {
		listing, _ := logdir.List(vfs.OS{}, dir) // One that cannot be read has none to serve.
		return len(listing.Logs) > 0
	})
	id := config.BrokerID.Of(settings)
	if id < 0 {
		id = config.ReservedBrokerMaxID.Of(settings) + 1
	}
	return metaprops.File{BrokerID: int32(id), ClusterID: kafka.NewID()}, needed, nil
}

// identifyAll returns the one cluster that the brokers belong to, and their ids.
func identifyAll(brokerDirs [][]string) (clusterID string, brokers []int32, err error) {
	for _, dirs := range brokerDirs {
		where := strings.Join(dirs, ",")
		identity, found, err := identify(dirs)
		switch {
		case err != nil:
			return "", nil, err
		case !found || identity.ClusterID == "":
			return "", nil, fmt.Errorf("found no meta.properties with a cluster id in %s: are these a broker's log directories?", where)
		case clusterID != "" && identity.ClusterID != clusterID:
			return "", nil, fmt.Errorf("%s belongs to cluster %q, not to %q", where, identity.ClusterID, clusterID)
		case slices.Contains(brokers, identity.BrokerID):
			return "", nil, fmt.Errorf("broker %d is given twice, the second time as %s: list a broker's directories together",
				identity.BrokerID, where)
		}
		clusterID = identity.ClusterID
		brokers = append(brokers, identity.BrokerID)
	}
	return clusterID, brokers, nil
}

// identify returns whose log directories these are, if any of them says so.
func identify(dirs []string) (identity metaprops.File, found bool, err error) {
	var first string
	for _, dir := range dirs {
		file, exists, err := metaprops.Read(vfs.OS{}, dir)
		if errors.Is(err, metaprops.ErrKRaft) {
			return identity, false, fmt.Errorf("%w; %s", err, metaprops.AdoptAdvice)
		} else if err != nil {
			return identity, false, err
		}
		if !exists || file.BrokerID == metaprops.NoBroker {
			continue
		}
		file.ClusterID = cmp.Or(file.ClusterID, identity.ClusterID) // old files have none
		if found && (file.BrokerID != identity.BrokerID || identity.ClusterID != "" && file.ClusterID != identity.ClusterID) {
			return identity, false, fmt.Errorf("%s and %s belong to different brokers, by their meta.properties", first, dir)
		}
		identity, found, first = file, true, cmp.Or(first, dir)
	}
	return identity, found, nil
}
