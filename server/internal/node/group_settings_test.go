package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const fromEarliest = "share.auto.offset.reset=earliest"

func ofGroup(id string) configured { return configured{kmsg.ConfigResourceTypeGroupConfig, id} }

func listConfigured(tb testing.TB, to kmsg.Requestor, types ...int8) (names []string) {
	tb.Helper()
	resp := ask[*kmsg.ListConfigResourcesResponse](tb, to, 1, &kmsg.ListConfigResourcesRequest{ResourceTypes: types})
	must(tb, kerr.ErrorForCode(resp.ErrorCode))
	for _, r := range resp.ConfigResources {
		names = append(names, fmt.Sprint(r.Type, " ", r.Name))
	}
	return names
}

func TestGroupSettingsApplyAtOnceAndOutliveTheBroker(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "group.share.delivery.count.limit=7")
	link := b.connect()
	ids := []string{"g", ".", "..", "../users/admin", "a/clients/b", "<default>", "\x00😀", strings.Repeat("/", znode.MaxGroupIDBytes)}
	for _, id := range ids {
		mustEdit(t, link, ofGroup(id), fromEarliest)
		wantEqual(t, "starts at the earliest", b.groupSettings(id).Delivery.Reset.Earliest, true)
	}
	wantEqual(t, "another group", b.groupSettings("other"), b.config().GroupDefaults())
	wantEqual(t, "inherited", describedValue(t, link, ofGroup("g"), "share.delivery.count.limit"), "7 STATIC_BROKER_CONFIG")
	wantEqual(t, "own", describedValue(t, link, ofGroup("g"), "share.auto.offset.reset"), "earliest GROUP_CONFIG")

	wantCode(t, replaceSettings(t, link, ofGroup("g"), "share.delivery.count.limit=3"), nil)
	b.stop()
	b.start()
	for _, id := range ids {
		wantEqual(t, "starts at the earliest", b.groupSettings(id).Delivery.Reset.Earliest, id != "g")
	}
	wantEqual(t, "limit", b.groupSettings("g").Delivery.Limit, 3)

	mustEdit(t, b.connect(), ofGroup("g"), "share.delivery.count.limit")
	wantEqual(t, "without overrides", b.groupSettings("g"), b.config().GroupDefaults())
	wantEqual(t, "groups with settings", len(listConfigured(t, b.connect(), 32)), len(ids)-1)
}

func TestReadingAGroupsSettingsAllocatesNothing(t *testing.T) {
	b := startBroker(t)
	mustEdit(t, b.connect(), ofGroup("own"), fromEarliest)
	b.stop()
	for _, id := range []string{"own", "plain"} {
		wantEqual(t, "allocations", testing.AllocsPerRun(100, func() { b.groupSettings(id) }), 0.0)
	}
}

func TestGroupSettingsReachEveryBrokerOutsideKafkasFeed(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	mustEdit(t, c[0].connect(), ofGroup("g"), fromEarliest)
	eventually(t, "the other broker follows", func() bool { return c[1].groupSettings("g").Delivery.Reset.Earliest })
	mustEdit(t, c[1].connect(), ofGroup("g"), "share.auto.offset.reset")
	eventually(t, "the first follows", func() bool { return !c[0].groupSettings("g").Delivery.Reset.Earliest })
	seenByKafka, err := znode.ConfigChanges.After(t.Context(), c[0].store, -1)
	must(t, err)
	wantEqual(t, "notifications that Kafka reads", len(seenByKafka), 0)
}

func TestReloadingMakesUpForMissedChangesToGroups(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, id := range []string{"removed", "damaged"} {
		mustEdit(t, b.connect(), ofGroup(id), fromEarliest)
	}
	_, err := b.store.Multi(t.Context(), store.Delete(znode.GroupEntity("removed").Path(), store.AnyVersion),
		store.Set(znode.GroupEntity("damaged").Path(), []byte("{"), store.AnyVersion))
	must(t, err)
	b.registry.reload(t.Context())
	wantEqual(t, "groups with settings", b.ofGroups.IDs(), []string{"damaged"})
	wantCode(t, describeSettings(t, b.connect(), ofGroup("damaged")).ErrorCode, kerr.UnknownServerError)
	wantCode(t, replaceSettings(t, b.connect(), ofGroup("damaged")), nil)
	wantEqual(t, "groups with settings", len(b.ofGroups.IDs()), 0)
}

func TestRefusedGroupSettingsChangeNothing(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "millrace.max.stored.metadata.bytes=160000")
	link := b.connect()
	for _, c := range []struct {
		id, edit string
		want     *kerr.Error
	}{
		{"g", "share.delivery.count.limit=11", kerr.InvalidConfig},
		{"g", "share.delivery.count.limit+=1", kerr.InvalidConfig},
		{"g", "streams.num.standby.replicas=1", kerr.InvalidConfig},
		{"", "share.delivery.count.limit=3", kerr.InvalidRequest},
		{strings.Repeat("g", znode.MaxGroupIDBytes+1), "share.delivery.count.limit=3", kerr.InvalidRequest},
		{strings.Repeat("g", 6000), "share.delivery.count.limit=3", kerr.PolicyViolation},
	} {
		wantCode(t, sendEdits(t, link, editRequest(ofGroup(c.id), fromEarliest, c.edit)).ErrorCode, c.want)
	}
	trial := editRequest(ofGroup("g"), fromEarliest)
	trial.ValidateOnly = true
	wantCode(t, sendEdits(t, link, trial).ErrorCode, nil)
	wantCode(t, describeSettings(t, link, ofGroup("")).ErrorCode, kerr.InvalidRequest)
	wantEqual(t, "groups with settings", listConfigured(t, link, 32), nil)
}

func TestListingWhatHasSettings(t *testing.T) {
	t.Parallel()
	b := startBroker(t, slices.Clone(guardedSettings)...)
	b.createTopic(hidden, 1)
	link, alice, id := b.connect(), b.connectAsUser("alice"), b.itself().name
	mustEdit(t, link, ofGroup(hidden), fromEarliest)
	all := []string{"32 hidden", "8 " + id, "4 " + id, "2 hidden"}
	wantEqual(t, "all", listConfigured(t, link), all)
	wantEqual(t, "some", listConfigured(t, link, 2, 16, 2), []string{"2 hidden"})
	wantEqual(t, "v0", len(ask[*kmsg.ListConfigResourcesResponse](t, link, 0, kmsg.NewPtrListConfigResourcesRequest()).ConfigResources), 0)
	unknown := &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{2, 64}}
	wantCode(t, ask[*kmsg.ListConfigResourcesResponse](t, link, 1, unknown).ErrorCode, kerr.UnsupportedVersion)

	mayList := clusterRight(kmsg.ACLOperationDescribeConfigs)
	b.grantOnly(mayList)
	wantEqual(t, "without rights to the names", listConfigured(t, alice), all[1:3])
	b.grantOnly(mayList, topicRight(opDescribe), groupRight(kmsg.ACLOperationDescribeConfigs))
	wantEqual(t, "with them", listConfigured(t, alice), all)
}
