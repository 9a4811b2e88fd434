package metadatacmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-broker/millrace/internal/metaprops"
	"github.com/millrace-broker/millrace/internal/vfs"
)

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
		if err != nil {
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
