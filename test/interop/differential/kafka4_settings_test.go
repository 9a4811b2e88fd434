//go:build integration

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var _ = againstKafka4(suite{
	scenarios: []scenario{
		{"groupsettings", nil, playGroupSettings},
		{"resources", []kmsg.Key{kmsg.ListConfigResources}, playConfigResources},
	},
	differences: []*difference{
		inField("[Settings of groups](reconfiguring.md#groups)", `^DescribeConfigs`,
			ofSettings(`streams\..*`, `errors\.deadletterqueue\..*`, `\w+\.assignor\.offload\.enable`)+`: present -> absent$`),
		inField("[Settings of groups](reconfiguring.md#groups)", `^IncrementalAlterConfigs.*of streams$`, `ErrorCode: 0 -> INVALID_CONFIG$`),
	},
})

const ofGroup = kmsg.ConfigResourceTypeGroupConfig

// configureGroup takes keys and values in turn, and waits for the broker to have them.
func (c *conn) configureGroup(group string, settings ...string) {
	for pair := range slices.Chunk(settings, 2) {
		c.must(editConfig(ofGroup, group, kmsg.IncrementalAlterConfigOpSet, pair[0], pair[1]))
		await(c, describeConfigs(ofGroup, group, pair[0]), func(resp *kmsg.DescribeConfigsResponse) bool {
			return resp.Resources[0].Configs[0].Source == kmsg.ConfigSourceGroupConfig
		})
	}
}

func playGroupSettings(c *conn) {
	const key = "consumer.heartbeat.interval.ms"
	group := c.newName()
	c.ask("every setting of a group", describeConfigs(ofGroup, group))
	for _, key := range []string{
		"consumer.assignment.interval.ms", key, "consumer.session.timeout.ms",
		"share.assignment.interval.ms", "share.heartbeat.interval.ms", "share.session.timeout.ms", "share.auto.offset.reset",
		"share.delivery.count.limit", "share.isolation.level", "share.partition.max.record.locks", "share.record.lock.duration.ms",
		"share.renew.acknowledge.enable",
	} {
		for _, value := range []string{
			"", "-1", "0", "1", "2", " 10 ", "11", "99", "100", "4000", "4001", "4999", "5000", "14999", "15000", "15001", "44999", "45000", "60000", "60001",
			"TRUE", "earliest", "LATEST", "none", "by_duration", "by_duration:PT1H", "by_duration:-PT1H", "by_duration:P1M", "by_duration:p1dt0.5s",
			"read_committed", "READ_COMMITTED",
		} {
			c.ask(key+"="+value, checkConfig(ofGroup, group, key, value))
		}
	}
	c.ask("of streams", checkConfig(ofGroup, group, "streams.num.standby.replicas", "1"))
	special := values{"ResourceType": {}, "ResourceName": {"", "not legal"}, "ValidateOnly": {}, "Op": {1, 2, 3}}
	c.varyAlone(special, checkConfig(ofGroup, group, key, "6000"))

	c.configureGroup(group, key, "6000")
	c.varyAlone(special, describeConfigs(ofGroup, group, key))
	c.ask("takes effect", newConsumer(group, "a", unknownName).fullBeat())
	c.ask("replaces all", replaceConfigs(ofGroup, group, "share.isolation.level", "read_committed"))
	await(c, describeConfigs(ofGroup, group, key), func(resp *kmsg.DescribeConfigsResponse) bool {
		return resp.Resources[0].Configs[0].Source != kmsg.ConfigSourceGroupConfig
	})
	c.ask("replaced", describeConfigs(ofGroup, group, key, "share.isolation.level"))
}

func playConfigResources(c *conn) {
	c.createTopic(1)
	c.configureGroup(c.newName(), "share.isolation.level", "read_committed")
	c.loneConsumer() // which has no settings
	c.varyAlone(values{"ResourceTypes": {-1, 0, 1, 2, 4, 8, 16, 64}}, &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(ofGroup)}})
}
