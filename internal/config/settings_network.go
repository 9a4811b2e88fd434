package config

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/logdir"
)

const (
	network section = "Listeners and sockets"
	limits  section = "Limits"
)

const defaultPort = "9092"

// LocalAddress is where a broker without settings listens, and so where commands look for one.
const LocalAddress = "127.0.0.1:" + defaultPort

// Where the broker listens. The unexported ones are read through methods of [Broker], which combine them.
var (
	listeners = declare(network, "listeners", endpoints, "PLAINTEXT://:"+defaultPort,
		"The addresses to listen on. An empty host means every interface, and port 0 any free port.",
	).embedded("PLAINTEXT://" + LocalAddress)
	advertisedListeners = declare(network, "advertised.listeners", endpoints, "",
		"The addresses that clients and other brokers are told to connect to.").orElse(listeners).dynamic(perBroker)
	listenerSecurityProtocolMap = declare(network, "listener.security.protocol.map", protocolMap,
		"PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
		"The security protocol behind each listener name. A live change must keep those of the listeners.").dynamic(perBroker)
	securityInterBrokerProtocol = declare(network, "security.inter.broker.protocol", oneOf(kafka.SecurityProtocols...), kafka.Plaintext,
		"Picks the listener for traffic between brokers by its protocol, when listeners are named after theirs.")
	interBrokerListenerName = declare(network, "inter.broker.listener.name", listenerName, "",
		"The listener for traffic between brokers.").orElse(securityInterBrokerProtocol)
	controlPlaneListenerName = declare(network, "control.plane.listener.name", listenerName, "",
		"A listener kept for the controller's requests. Without one they use the inter-broker listener.")

	SocketSendBufferBytes = declare(network, "socket.send.buffer.bytes", nonZero(intFrom(-1)), "102400",
		"The send buffer of an accepted socket. -1 lets the kernel size it.").embedded("-1")
	SocketReceiveBufferBytes = declare(network, "socket.receive.buffer.bytes", nonZero(intFrom(-1)), "-1",
		"The receive buffer of an accepted socket. -1 lets the kernel size it.").kafkas("102400")
	RequestTimeout = declare(network, "request.timeout.ms", intMillisFrom(0), "30000",
		"How long this broker waits for another to answer a request.")
	SocketConnectionSetupTimeout = declare(network, "socket.connection.setup.timeout.ms", millisFrom(0), "10000",
		"How long an attempt to connect to another broker may take.")
)

// What clients may make the broker hold.
var (
	SocketRequestMaxBytes = declare(limits, "socket.request.max.bytes", intFrom(1), "104857600",
		"The largest request. A larger one closes its connection.")
	QueuedMaxRequestBytes = declare(limits, "queued.max.request.bytes", longFrom(minLong), "536870912",
		"Memory for requests being read or handled; when it is used up, reading waits. -1 means no limit. "+
			"The default grows to socket.request.max.bytes if that is larger.").kafkas("-1")
	MaxRequestHandlingBytes = declare(limits, "millrace.max.request.handling.bytes", longFrom(1<<20), "1073741824",
		"Memory that large requests are decoded into and answered from; when it is used up, they wait. "+
			"Less than 1 GiB also lowers the size limits of requests other than Produce and Fetch.")
	MaxUnreadReplyBytes = declare(limits, "millrace.max.unread.reply.bytes", longFrom(1), "2147483648",
		"Memory for replies that wait for their clients to read them. Past it, those that have read nothing for longest are disconnected.")
	MaxWaitingRequestBytes = declare(limits, "millrace.max.waiting.request.bytes", longFrom(1), "2147483648",
		"Memory for requests that wait for replicas, the disk or records. When it is used up, long polls are answered early and reading waits.")
	MaxConnections = declare(limits, "max.connections", intFrom(0), "100000",
		"The most connections to this broker. With the prefix listener.name.NAME. it limits one listener as well.",
	).kafkas(maxIntText).dynamic(clusterWide).perListener()
	MaxConnectionsPerIP = declare(limits, "max.connections.per.ip", intFrom(0), maxIntText,
		"The most connections from one address.").dynamic(clusterWide)
	maxConnectionsPerIPOverrides = declare(limits, "max.connections.per.ip.overrides", connectionLimits, "",
		"Hosts that get another limit than max.connections.per.ip.").dynamic(clusterWide)
	ConnectionsMaxIdle = declare(limits, "connections.max.idle.ms", millisFrom(minLong), "600000",
		"A connection that is silent for this long is closed. -1 means never.")
	FetchMaxBytes = declare(limits, "fetch.max.bytes", intFrom(1024), "57671680",
		"The most record bytes in one fetch response. A first batch that is larger is still sent.")
	MaxIncrementalFetchSessionCacheSlots = declare(limits, "max.incremental.fetch.session.cache.slots", intFrom(0), "1000",
		"The most fetch sessions. Clients beyond it send full fetch requests.")
	MaxFetchSessionPartitions = declare(limits, "millrace.max.fetch.session.partitions", intFrom(0), "500000",
		"The most partitions in all fetch sessions; followers may use as many again. Clients beyond it send full fetch requests.")
	MaxDecompressedBytes = declare(limits, "millrace.max.decompressed.bytes", intFrom(1), "268435456",
		"The most that one compressed batch may expand to.")
	MaxRequestPartitions = declare(limits, "millrace.max.request.partitions", intFrom(1), "200000",
		"The most partitions, topics, groups or other entries that one request may name.")
	MaxRequestPartitionSizeLimit = declare(limits, "max.request.partition.size.limit", intFrom(1), "2000",
		"The most partitions in one answer to DescribeTopicPartitions. Clients ask again for the rest.")
	MaxInflightRequests = declare(limits, "millrace.max.inflight.requests", intFrom(1), "1024",
		"The most produce requests of one connection that may await their acknowledgements. At the limit, reading waits.")
	MaxPartitions = declare(limits, "millrace.max.partitions", intFrom(1), "500000",
		"The most partitions in the cluster. A request that would create more is refused.")
	MaxProducers = declare(limits, "millrace.max.producers", intFrom(1), fmt.Sprint(logdir.DefaultMaxProducers),
		"The most producers that all partitions together remember. "+
			"Past it, those idle for 15 minutes are forgotten, and then the client with most must wait to add more.")
	MaxTransactionalIDBytes = declare(limits, "millrace.max.transactional.id.bytes", longFrom(1), "1073741824",
		"Memory for transactional ids. When it is used up, new ones are refused, and more partitions for large transactions.")
	MaxGroupMemberBytes = declare(limits, "millrace.max.group.member.bytes", longFrom(1), "536870912",
		"Memory for the members of all groups. When it is used up, new members are refused.")
	MaxStoredMetadataBytes = declare(limits, "millrace.max.stored.metadata.bytes", longFrom(1), "2147483648",
		"Memory for the ACLs, users, quotas and long settings that clients put in the metadata store. Past it, more are refused.")
	MaxGroupStateBytes = declare(limits, "millrace.max.group.state.bytes", longFrom(1), "4294967296",
		"Memory for groups and their committed offsets. When it is used up, new groups and offsets for further partitions are refused.")
	MaxShareStateBytes = declare(limits, "millrace.max.share.state.bytes", longFrom(1), "1073741824",
		"Memory for the progress of share groups on their coordinator. When it is used up, they get no further partitions.")
	MaxShareDeliveryBytes = declare(limits, "millrace.max.share.delivery.bytes", longFrom(1), "1073741824",
		"Memory for share sessions and the records in flight to them. When it is used up, new sessions and partitions wait.")
	RequestReadTimeout = declare(limits, "millrace.request.read.timeout.ms", millisFrom(1), "30000",
		"A peer that stalls for this long in the middle of sending a request is disconnected.")
)
