package config

const (
	identity  section = "Identity and threads"
	zooKeeper section = "ZooKeeper"
)

// Who the broker is, and how much it does at once.
var (
	nodeID = declare(identity, "node.id", intFrom(-1), "-1",
		"Another name for broker.id.")
	BrokerID = declare(identity, "broker.id", intFrom(-1), "",
		"This broker's id in the cluster. -1 takes the id stored in the log directories, or generates one.").orElse(nodeID)
	BrokerIDGenerationEnable = declare(identity, "broker.id.generation.enable", boolean, "true",
		"Whether a broker without an id is given one.")
	ReservedBrokerMaxID = declare(identity, "reserved.broker.max.id", intFrom(0), "1000",
		"The highest id that may be set by hand. Generated ids lie above it.")
	BrokerRack = declare(identity, "broker.rack", anyText, "",
		"The rack or zone of this broker. A partition's replicas are spread over racks.")
	NumIOThreads = declare(identity, "num.io.threads", intFrom(1), "8",
		"How many blocking admin requests run at once. Produce and fetch requests run on their connections.").dynamic(clusterWide)
	BackgroundThreads = declare(identity, "background.threads", intFrom(1), "10",
		"Workers for scheduled tasks such as retention, flushing and checkpoints.").dynamic(clusterWide)
)

// How the broker reaches the metadata of a cluster.
var (
	ZookeeperConnect = declare(zooKeeper, "zookeeper.connect", zookeeperEnsemble, "",
		"The ZooKeeper servers of the cluster. Without them or process.roles, the broker stands alone and keeps its metadata in a log directory.")
	ZookeeperSessionTimeout = declare(zooKeeper, "zookeeper.session.timeout.ms", intMillisFrom(1), "18000",
		"How long ZooKeeper may hear nothing from this broker before the cluster counts it as dead.")
	ZookeeperConnectionTimeout = declare(zooKeeper, "zookeeper.connection.timeout.ms", intMillisFrom(1), "",
		"How long start-up waits for a ZooKeeper session.").orElse(ZookeeperSessionTimeout)
	ZookeeperMaxInFlightRequests = declare(zooKeeper, "zookeeper.max.in.flight.requests", intFrom(1), "10",
		"How many requests to ZooKeeper may await their answers at once.")
)
