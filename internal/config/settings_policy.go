package config

import (
	"fmt"
	"strings"
)

const access section = "Access and quotas"

var principals = textual("principals such as User:admin, separated by semicolons", func(text string) (list []string, err error) {
	for item := range strings.SplitSeq(text, ";") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		if !strings.Contains(item, ":") {
			return nil, fmt.Errorf("entry %d has no type before its name", len(list)+1)
		}
		list = append(list, item)
	}
	return list, nil
})

// Who may do what.
var (
	AuthorizerClassName = declare(access, "authorizer.class.name",
		oneOf("kafka.security.authorizer.AclAuthorizer", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"), "",
		"Turns ACLs on. Without it everyone may do everything.")
	SuperUsers = declare(access, "super.users", principals, "",
		"The principals that no ACL binds.")
	AllowEveryoneIfNoACLFound = declare(access, "allow.everyone.if.no.acl.found", boolean, "false",
		"Whether a resource without any ACL is open to all, or only to super users.")
)

// How fast.
var (
	MaxConnectionCreationRate = declare(access, "max.connection.creation.rate", intFrom(0), maxIntText,
		"The most new connections in a second. With the prefix listener.name.NAME. it limits one listener as well.",
	).dynamic(clusterWide).perListener()
	LeaderReplicationThrottledRate = declare(access, "leader.replication.throttled.rate", longFrom(0), maxLongText,
		"The bytes in a second that this broker sends for the replicas in leader.replication.throttled.replicas.").dynamic(clusterWide)
	FollowerReplicationThrottledRate = declare(access, "follower.replication.throttled.rate", longFrom(0), maxLongText,
		"The bytes in a second that this broker fetches for the replicas in follower.replication.throttled.replicas.").dynamic(clusterWide)
	ReplicaAlterLogDirsIOMaxBytesPerSecond = declare(access, "replica.alter.log.dirs.io.max.bytes.per.second", longFrom(0), maxLongText,
		"The bytes in a second that this broker copies between its log directories.").dynamic(clusterWide)

	ClientQuotaWindow      = declareWindow("quota", "a client's or an address's quota")
	ControllerQuotaWindow  = declareWindow("controller.quota", "a controller mutation quota")
	ReplicationQuotaWindow = declareWindow("replication.quota", "a replication throttle")
	LogDirsQuotaWindow     = declareWindow("alter.log.dirs.replication.quota", "the throttle on moves between log directories")
)

// QuotaWindow is the pair of settings that size the bursts of one kind of quota.
type QuotaWindow struct{ Count, Seconds Setting[int] }

func declareWindow(prefix, subject string) QuotaWindow {
	return QuotaWindow{
		declare(access, prefix+".window.num", intFrom(1), "11", "For how many samples the unused part of "+subject+" builds up."),
		declare(access, prefix+".window.size.seconds", intFrom(1), "1", "The length of one such sample."),
	}
}
