package node

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-broker/millrace/internal/kafka"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// A topic, a group and a transactional id are called hidden. Nothing is called absent, which is as long.
const hidden, absent = "hidden", "absent"

// accessRule is what Kafka 3.9 asks of the sender of one request.
type accessRule struct {
	// denial is the one error that a user without rights gets. With nil the answer is harmless, or filtered.
	denial *kerr.Error
	// needs are the rights that together lift the denial, and of which none can be spared.
	needs []right
	// adjust makes the request one that would have an effect, where a plain filling does not.
	adjust func(kmsg.Request)
	// from is the first version for which all this holds.
	from int16
}

func adjusting[Req kmsg.Request](adjust func(Req)) func(kmsg.Request) {
	return func(req kmsg.Request) { typed, _ := req.(Req); adjust(typed) }
}

const (
	opRead, opWrite, opDescribe = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe
	opAlter, opDelete           = kmsg.ACLOperationAlter, kmsg.ACLOperationDelete
)

func topicRight(op kmsg.ACLOperation) right { return rightTo(op, kmsg.ACLResourceTypeTopic, hidden) }
func groupRight(op kmsg.ACLOperation) right { return rightTo(op, kmsg.ACLResourceTypeGroup, hidden) }
func txnRight(op kmsg.ACLOperation) right {
	return rightTo(op, kmsg.ACLResourceTypeTransactionalId, hidden)
}

func needing(first right, more ...right) accessRule {
	return accessRule{needs: append([]right{first}, more...), denial: map[kmsg.ACLResourceType]*kerr.Error{
		kmsg.ACLResourceTypeTopic: kerr.TopicAuthorizationFailed, kmsg.ACLResourceTypeGroup: kerr.GroupAuthorizationFailed,
		kmsg.ACLResourceTypeCluster: kerr.ClusterAuthorizationFailed, kmsg.ACLResourceTypeUser: kerr.DelegationTokenAuthorizationFailed,
		kmsg.ACLResourceTypeTransactionalId: kerr.TransactionalIDAuthorizationFailed,
	}[first.ResourceType]}
}

func (r accessRule) with(adjust func(kmsg.Request)) accessRule { r.adjust = adjust; return r }
func (r accessRule) since(version int16) accessRule            { r.from = version; return r }

func fetchingAs(replica int32) func(kmsg.Request) {
	return adjusting(func(r *kmsg.FetchRequest) {
		r.ReplicaID, r.Topics[0].Partitions[0].ReplicaDirectoryID = replica, kafka.TopicID{}
		if r.Version >= 15 {
			r.ReplicaState.ID = replica
		}
	})
}

// accessRules has one or more rules for every request that the broker advertises.
func accessRules() map[kmsg.Key][]accessRule {
	broker := needing(clusterRight(kmsg.ACLOperationClusterAction))
	follower := accessRule{denial: kerr.TopicAuthorizationFailed, needs: broker.needs}
	brokerResource := func(req kmsg.Request) {
		resource := reflect.ValueOf(req).Elem().FieldByName("Resources").Index(0)
		resource.FieldByName("ResourceType").SetInt(int64(kmsg.ConfigResourceTypeBroker))
		resource.FieldByName("ResourceName").SetString("")
	}
	groupResource := func(req kmsg.Request) {
		resource := reflect.ValueOf(req).Elem().FieldByName("Resources").Index(0)
		resource.FieldByName("ResourceType").SetInt(int64(kmsg.ConfigResourceTypeGroupConfig))
	}
	settings := func(op kmsg.ACLOperation) []accessRule {
		return []accessRule{needing(topicRight(op)), needing(groupRight(op)).with(groupResource), needing(clusterRight(op)).with(brokerResource)}
	}
	return map[kmsg.Key][]accessRule{
		kmsg.Produce: {
			needing(topicRight(opWrite)).with(adjusting(func(r *kmsg.ProduceRequest) { r.Acks, r.TransactionID = 1, nil })),
			needing(txnRight(opWrite), topicRight(opWrite)).since(3).with(adjusting(func(r *kmsg.ProduceRequest) {
				r.Acks, r.Topics[0].Partitions[0].Records = -1, batchOf(batch.Builder{Producer: &batch.Producer{}, Transactional: true}, "a")
			})),
		},
		kmsg.Fetch: {
			needing(topicRight(opRead)).with(fetchingAs(-1)),
			follower.with(fetchingAs(7)),
		},
		kmsg.ListOffsets: {needing(topicRight(opDescribe))},
		kmsg.Metadata: {
			needing(topicRight(opDescribe)).with(adjusting(func(r *kmsg.MetadataRequest) {
				r.AllowAutoTopicCreation, r.Topics[0].TopicID = true, kafka.TopicID{}
			})),
			needing(topicRight(opDescribe)).since(12).with(adjusting(func(r *kmsg.MetadataRequest) { r.Topics[0].Topic = nil })),
			{adjust: adjusting(func(r *kmsg.MetadataRequest) { r.Topics = nil })},
		},
		kmsg.LeaderAndISR:       {broker.with(adjusting(func(r *kmsg.LeaderAndISRRequest) { r.LiveLeaders = nil }))},
		kmsg.StopReplica:        {broker},
		kmsg.UpdateMetadata:     {broker.with(adjusting(func(r *kmsg.UpdateMetadataRequest) { r.LiveBrokers = nil }))},
		kmsg.ControlledShutdown: {broker.with(adjusting(func(r *kmsg.ControlledShutdownRequest) { r.BrokerID = 99 }))},
		kmsg.OffsetCommit: {needing(groupRight(opRead), topicRight(opRead)).with(adjusting(func(r *kmsg.OffsetCommitRequest) {
			r.Generation, r.MemberID, r.InstanceID = -1, "", nil
		}))},
		kmsg.OffsetFetch: {needing(groupRight(opDescribe), topicRight(opDescribe))},
		kmsg.FindCoordinator: {
			needing(groupRight(opDescribe)),
			needing(txnRight(opDescribe)).since(1).with(adjusting(func(r *kmsg.FindCoordinatorRequest) { r.CoordinatorType = 1 })),
		},
		kmsg.JoinGroup:      {needing(groupRight(opRead))},
		kmsg.Heartbeat:      {needing(groupRight(opRead))},
		kmsg.LeaveGroup:     {needing(groupRight(opRead))},
		kmsg.SyncGroup:      {needing(groupRight(opRead))},
		kmsg.DescribeGroups: {needing(groupRight(opDescribe))},
		kmsg.ListGroups:     {{adjust: adjusting(func(r *kmsg.ListGroupsRequest) { r.StatesFilter, r.TypesFilter = nil, nil })}},
		kmsg.SASLHandshake:  {{denial: kerr.IllegalSaslState}},
		kmsg.ApiVersions:    {{adjust: adjusting(func(r *kmsg.ApiVersionsRequest) { r.ClusterID, r.NodeID = nil, -1 })}},
		kmsg.CreateTopics: {needing(topicRight(kmsg.ACLOperationCreate)).with(adjusting(func(r *kmsg.CreateTopicsRequest) {
			r.Topics[0] = topicSpec(r.Topics[0].Topic, 1, 1)
		}))},
		kmsg.DeleteTopics: {
			needing(topicRight(opDelete)).with(adjusting(func(r *kmsg.DeleteTopicsRequest) { r.Topics[0].TopicID = kafka.TopicID{} })),
			needing(topicRight(opDelete)).since(6).with(adjusting(func(r *kmsg.DeleteTopicsRequest) { r.Topics[0].Topic = nil })),
		},
		kmsg.DeleteRecords: {needing(topicRight(opDelete)).with(adjusting(func(r *kmsg.DeleteRecordsRequest) { r.Topics[0].Partitions[0].Offset = 1 }))},
		kmsg.InitProducerID: {
			needing(txnRight(opWrite)),
			needing(clusterRight(kmsg.ACLOperationIdempotentWrite)).with(adjusting(func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = nil })),
			{
				denial: kerr.ClusterAuthorizationFailed, needs: []right{topicRight(opWrite)},
				adjust: adjusting(func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = nil }),
			},
		},
		kmsg.OffsetForLeaderEpoch: {needing(topicRight(opDescribe)), follower},
		kmsg.AddPartitionsToTxn: {
			needing(txnRight(opWrite), topicRight(opWrite)).with(func(r kmsg.Request) { r.SetVersion(min(r.GetVersion(), 3)) }),
			broker.since(4),
		},
		kmsg.AddOffsetsToTxn: {needing(txnRight(opWrite), groupRight(opRead))},
		kmsg.EndTxn:          {needing(txnRight(opWrite))},
		kmsg.WriteTxnMarkers: {broker, needing(clusterRight(opAlter))},
		kmsg.TxnOffsetCommit: {needing(txnRight(opWrite), groupRight(opRead), topicRight(opRead))},
		kmsg.DescribeACLs: {needing(clusterRight(opDescribe)).with(adjusting(func(r *kmsg.DescribeACLsRequest) {
			r.ResourceType, r.Operation, r.PermissionType = kmsg.ACLResourceTypeAny, kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
		}))},
		kmsg.CreateACLs: {needing(clusterRight(opAlter)).with(adjusting(func(r *kmsg.CreateACLsRequest) {
			r.Creations[0] = clusterRight(kmsg.ACLOperationAll)
		}))},
		kmsg.DeleteACLs:          {needing(clusterRight(opAlter)).with(adjusting(func(r *kmsg.DeleteACLsRequest) { r.Filters[0] = everyACL() }))},
		kmsg.DescribeConfigs:     settings(kmsg.ACLOperationDescribeConfigs),
		kmsg.AlterConfigs:        settings(kmsg.ACLOperationAlterConfigs),
		kmsg.ListConfigResources: {needing(clusterRight(kmsg.ACLOperationDescribeConfigs))},
		kmsg.AlterReplicaLogDirs: {needing(clusterRight(opAlter))},
		kmsg.DescribeLogDirs: {
			needing(clusterRight(opDescribe)).since(3),
			{adjust: adjusting(func(r *kmsg.DescribeLogDirsRequest) { r.Version, r.Topics = min(r.Version, 2), nil })},
		},
		kmsg.SASLAuthenticate: {{denial: kerr.IllegalSaslState}},
		kmsg.CreatePartitions: {needing(topicRight(opAlter)).with(adjusting(func(r *kmsg.CreatePartitionsRequest) {
			r.Topics[0].Count, r.Topics[0].Assignment = 5, nil
		}))},
		kmsg.CreateDelegationToken: {
			needing(rightTo(kmsg.ACLOperationCreateTokens, kmsg.ACLResourceTypeUser, "User:"+hidden)).since(3).
				with(adjusting(func(r *kmsg.CreateDelegationTokenRequest) { r.OwnerPrincipalType, r.Renewers = new("User"), nil })),
		},
		kmsg.RenewDelegationToken:       {{denial: kerr.DelegationTokenNotFound}},
		kmsg.ExpireDelegationToken:      {{denial: kerr.DelegationTokenNotFound}},
		kmsg.DescribeDelegationToken:    {{adjust: adjusting(func(r *kmsg.DescribeDelegationTokenRequest) { r.Owners = nil })}},
		kmsg.DeleteGroups:               {needing(groupRight(opDelete))},
		kmsg.ElectLeaders:               {needing(clusterRight(opAlter))},
		kmsg.IncrementalAlterConfigs:    settings(kmsg.ACLOperationAlterConfigs),
		kmsg.AlterPartitionAssignments:  {needing(clusterRight(opAlter))},
		kmsg.ListPartitionReassignments: {needing(clusterRight(opDescribe))},
		kmsg.OffsetDelete:               {needing(groupRight(opDelete), topicRight(opRead))},
		kmsg.DescribeClientQuotas:       {needing(clusterRight(kmsg.ACLOperationDescribeConfigs))},
		kmsg.AlterClientQuotas: {needing(clusterRight(kmsg.ACLOperationAlterConfigs)).with(adjusting(func(r *kmsg.AlterClientQuotasRequest) {
			*r = kmsg.AlterClientQuotasRequest{Version: r.Version, Entries: quotaChange("user=bob", "producer_byte_rate", 1).Entries}
		}))},
		kmsg.DescribeUserSCRAMCredentials: {needing(clusterRight(opDescribe))},
		kmsg.AlterUserSCRAMCredentials:    {needing(clusterRight(opAlter))},
		kmsg.AlterPartition:               {broker},
		kmsg.UpdateFeatures:               {needing(clusterRight(opAlter))},
		kmsg.DescribeCluster:              {{adjust: adjusting(func(r *kmsg.DescribeClusterRequest) { r.EndpointType = 1 })}},
		kmsg.DescribeProducers:            {needing(topicRight(opRead))},
		kmsg.DescribeTransactions:         {needing(txnRight(opDescribe))},
		kmsg.ListTransactions: {{adjust: adjusting(func(r *kmsg.ListTransactionsRequest) {
			r.StateFilters, r.ProducerIDFilters, r.DurationFilterMillis, r.TransactionalIDPattern = nil, nil, -1, nil
		})}},
		kmsg.AllocateProducerIDs:       {broker},
		kmsg.ConsumerGroupHeartbeat:    {needing(groupRight(opRead), topicRight(opDescribe))},
		kmsg.ConsumerGroupDescribe:     {needing(groupRight(opDescribe))},
		kmsg.ShareGroupHeartbeat:       {needing(groupRight(opRead), topicRight(opDescribe))},
		kmsg.ShareGroupDescribe:        {needing(groupRight(opDescribe))},
		kmsg.DescribeShareGroupOffsets: {needing(groupRight(opDescribe), topicRight(opDescribe))},
		kmsg.AlterShareGroupOffsets:    {needing(groupRight(opRead))}, // the topic's right takes a share group to show
		kmsg.DeleteShareGroupOffsets:   {needing(groupRight(opDelete))},
		kmsg.ShareFetch: {needing(groupRight(opRead), topicRight(opRead)).since(1).with(adjusting(func(r *kmsg.ShareFetchRequest) {
			r.MaxRecords, r.ForgottenTopicsData, r.Topics[0].Partitions[0].AcknowledgementBatches = 1, nil, nil
		}))},
		kmsg.ShareAcknowledge:           {needing(groupRight(opRead)).since(1)}, // the topic's right takes a session to show
		kmsg.InitializeShareGroupState:  {broker},
		kmsg.ReadShareGroupState:        {broker},
		kmsg.WriteShareGroupState:       {broker},
		kmsg.DeleteShareGroupState:      {broker},
		kmsg.ReadShareGroupStateSummary: {broker},
		kmsg.DescribeTopicPartitions: {
			needing(topicRight(opDescribe)),
			{adjust: adjusting(func(r *kmsg.DescribeTopicPartitionsRequest) { r.Topics, r.Cursor = nil, nil })},
		},
	}
}

// fillPlainly gives every list one item, and every name the same value.
func fillPlainly(v reflect.Value, name string, topicID kafka.TopicID) {
	switch v.Interface().(type) {
	case kmsg.Tags:
		return
	case [16]byte:
		v.Set(reflect.ValueOf(topicID))
		return
	case []byte:
		v.SetBytes(plainBatch("a"))
		return
	case kmsg.ConfigResourceType:
		v.SetInt(int64(kmsg.ConfigResourceTypeTopic))
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fillPlainly(field, name, topicID)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillPlainly(v.Index(0), name, topicID)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillPlainly(v.Elem(), name, topicID)
	case reflect.String:
		v.SetString(name)
	default:
	}
}

// errorsIn lists the distinct errors at every depth of a response.
func errorsIn(v reflect.Value) (names []string) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" && value.Int() != 0 {
				names = append(names, kerr.TypedErrorForCode(int16(value.Int())).Message)
			}
			names = append(names, errorsIn(value)...)
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			names = append(names, errorsIn(item)...)
		}
	default:
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type accessRig struct {
	*testBroker
	alice   kmsg.Requestor
	topicID kafka.TopicID
}

func startAccessRig(t *testing.T) *accessRig {
	t.Helper()
	b := startGroupBroker(t, append(slices.Clone(guardedSettings), "delegation.token.secret.key=secret")...)
	b.createTopic(hidden, 1)
	mustProduce(t, b.connect(), hidden, 0, hidden, hidden)
	b.groupClient(hidden).commit(hidden, 1)
	startTxnProducer(testCluster{b}, hidden)
	token := &kmsg.CreateDelegationTokenRequest{Renewers: []kmsg.CreateDelegationTokenRequestRenewer{{PrincipalType: "User", PrincipalName: hidden}}}
	wantCode(t, ask[*kmsg.CreateDelegationTokenResponse](t, b.connectAsUser("bob"), 3, token).ErrorCode, nil)
	return &accessRig{b, b.connectAsUser("alice"), b.cluster.Topic(hidden).ID}
}

func (r *accessRig) send(t *testing.T, key kmsg.Key, version int16, rule accessRule, name string) (kmsg.Request, kmsg.Response) {
	t.Helper()
	req := key.Request()
	fillPlainly(reflect.ValueOf(req).Elem(), name, r.topicID)
	if req.SetVersion(version); rule.adjust != nil {
		rule.adjust(req)
	}
	return req, ask[kmsg.Response](t, r.alice, req.GetVersion(), req)
}

func (r *accessRig) advertised() []kmsg.ApiVersionsResponseApiKey {
	return ask[*kmsg.ApiVersionsResponse](r.t, r.alice, 0, kmsg.NewPtrApiVersionsRequest()).ApiKeys
}

// state covers the groups and transactions too, which are kept in logs.
func (r *accessRig) state(t *testing.T) map[string]int64 {
	t.Helper()
	state := r.storedVersions(t, "/", map[string]int64{})
	for _, log := range r.engine.Logs() {
		state[fmt.Sprint(log.Partition(), " start")], state[fmt.Sprint(log.Partition(), " end")] = log.Bounds().Start, log.Bounds().End
	}
	return state
}

func TestAUserWithoutRightsChangesAndLearnsNothing(t *testing.T) {
	t.Parallel()
	r, rules := startAccessRig(t), accessRules()
	bobs := topicRight(kmsg.ACLOperationAll)
	bobs.Principal = "User:bob"
	r.grantOnly(bobs)
	before := r.state(t)
	for _, api := range r.advertised() {
		key := kmsg.Key(api.ApiKey)
		if len(rules[key]) == 0 {
			t.Errorf("%s is advertised, and has no rule in accessRules", key.Name())
		}
		for i, rule := range rules[key] {
			var want []string
			if rule.denial != nil {
				want = []string{rule.denial.Message}
			}
			for version := max(rule.from, api.MinVersion); version <= api.MaxVersion; version++ {
				what := fmt.Sprintf("%s v%d, rule %d", key.Name(), version, i)
				req, resp := r.send(t, key, version, rule, hidden)
				wantEqual(t, what, errorsIn(reflect.ValueOf(resp)), want)
				answer := resp.AppendTo(nil)
				if bytes.Contains(answer, []byte(hidden)) && !bytes.Contains(req.AppendTo(nil), []byte(hidden)) {
					t.Errorf("%s reveals a name: %+v", what, resp)
				}
				_, other := r.send(t, key, version, rule, absent)
				if !bytes.Equal(bytes.ReplaceAll(answer, []byte(hidden), []byte(absent)), other.AppendTo(nil)) {
					t.Errorf("%s tells what exists from what does not:\n%+v\n%+v", what, resp, other)
				}
			}
		}
		wantEqual(t, "the state after "+key.Name(), r.state(t), before)
	}
	r.awaitLog(`msg="denied WRITE on a TOPIC" principal=User:alice host=127.0.0.1 resource=hidden request=Produce`)
}

func TestEachRequestNeedsExactlyKafkasRights(t *testing.T) {
	t.Parallel()
	r, rules := startAccessRig(t), accessRules()
	apis := r.advertised()
	// The others need the topic and the group.
	last := func(api kmsg.ApiVersionsResponseApiKey) int {
		return slices.Index([]kmsg.Key{kmsg.DeleteGroups, kmsg.DeleteTopics}, kmsg.Key(api.ApiKey))
	}
	slices.SortStableFunc(apis, func(a, b kmsg.ApiVersionsResponseApiKey) int { return last(a) - last(b) })
	for _, api := range apis {
		key := kmsg.Key(api.ApiKey)
		for i, rule := range slices.Backward(rules[key]) {
			denied := func(rights []right) bool {
				r.grantOnly(rights...)
				_, resp := r.send(t, key, api.MaxVersion, rule, hidden)
				return slices.ContainsFunc(errorsIn(reflect.ValueOf(resp)), func(name string) bool { return strings.Contains(name, "AUTHORIZATION") })
			}
			for spared := range rule.needs {
				if !denied(slices.Delete(slices.Clone(rule.needs), spared, spared+1)) {
					t.Errorf("%s, rule %d: allowed without %v", key.Name(), i, rule.needs[spared])
				}
			}
			if len(rule.needs) > 0 && denied(rule.needs) {
				t.Errorf("%s, rule %d: denied with %v", key.Name(), i, rule.needs)
			}
		}
	}
}
