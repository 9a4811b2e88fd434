package api

import "github.com/twmb/franz-go/pkg/kmsg"

// groupDeclarations lists the requests of the classic group protocol.
func groupDeclarations() []declaration {
	return []declaration{
		{key: kmsg.OffsetCommit, newest: 9, maxBytes: medium, rule: inHandler, answer: always((*Server).offsetCommit)},
		{key: kmsg.OffsetFetch, newest: 9, maxBytes: medium, rule: inHandler, answer: always((*Server).offsetFetch)},
		{key: kmsg.JoinGroup, newest: 9, maxBytes: medium, rule: inHandler, answer: always((*Server).joinGroup)},
		{key: kmsg.Heartbeat, newest: 4, maxBytes: small, rule: inHandler, answer: always((*Server).heartbeat)},
		{key: kmsg.LeaveGroup, newest: 5, maxBytes: medium, rule: inHandler, answer: always((*Server).leaveGroup)},
		{key: kmsg.SyncGroup, newest: 5, maxBytes: large, rule: inHandler, answer: always((*Server).syncGroup)},
		{key: kmsg.DescribeGroups, newest: 5, maxBytes: medium, rule: inHandler, answer: always((*Server).describeGroups)},
		{key: kmsg.ListGroups, newest: 5, maxBytes: small, rule: inHandler, answer: always((*Server).listGroups)},
		{key: kmsg.TxnOffsetCommit, newest: 4, maxBytes: medium, rule: inHandler, answer: always((*Server).txnOffsetCommit)},
		{key: kmsg.DeleteGroups, newest: 2, maxBytes: medium, rule: inHandler, answer: always((*Server).deleteGroups)},
		{key: kmsg.OffsetDelete, newest: 0, maxBytes: medium, rule: inHandler, answer: always((*Server).offsetDelete)},
	}
}
