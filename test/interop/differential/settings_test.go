//go:build integration

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var settingsScenarios = []scenario{
	{"describe", []kmsg.Key{kmsg.DescribeConfigs}, playDescribeConfigs},
	{"alter", []kmsg.Key{kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs}, playAlterConfigs},
	{"values", nil, playSettingValues},
}

const (
	ofTopic  = kmsg.ConfigResourceTypeTopic
	ofBroker = kmsg.ConfigResourceTypeBroker
	ofLogger = kmsg.ConfigResourceTypeBrokerLogger
)

func describeConfigs(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	}
}

func replaceConfigs(kind kmsg.ConfigResourceType, name, key, value string) *kmsg.AlterConfigsRequest {
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}}
}

func editConfig(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, key, value string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Op: op, Value: &value}},
	}}}
}

func checkConfig(kind kmsg.ConfigResourceType, name, key, value string) *kmsg.IncrementalAlterConfigsRequest {
	req := editConfig(kind, name, kmsg.IncrementalAlterConfigOpSet, key, value)
	req.ValidateOnly = true
	return req
}

// quieten saves the time that Kafka spends on logging all settings, for each new log and each change.
func (c *conn) quieten(broker string) {
	c.must(editConfig(ofLogger, broker, kmsg.IncrementalAlterConfigOpSet, "root", "WARN"))
}

// settingsOf returns the settings that a resource has, with their values.
func (c *conn) settingsOf(kind kmsg.ConfigResourceType, name string) []kmsg.DescribeConfigsResponseResourceConfig {
	return c.must(describeConfigs(kind, name)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs
}

func playDescribeConfigs(c *conn) {
	t := c.createTopic(1, "retention.ms=1000", "cleanup.policy=compact, delete")
	special := values{"ResourceType": {0, 1, 16, 32}, "ResourceName": {"", unknownName, "not legal", "2", "01"}}
	c.varyAlone(special, describeConfigs(ofTopic, t.name, "retention.ms", "segment.ms"))
	c.ask("an internal topic", describeConfigs(ofTopic, offsetsTopic))
	c.ask("an internal topic", describeConfigs(ofTopic, transactionsTopic))
	special["ConfigNames"] = nil
	c.variation = "a broker"
	c.varyAlone(special, describeConfigs(ofBroker, "1", "log.retention.ms", "num.partitions", "ssl.key.password"))
	c.variation = ""
	c.ask("every setting of a broker", describeConfigs(ofBroker, "1"))
	c.ask("the loggers", describeConfigs(ofLogger, "1"))
	c.ask("the loggers of no broker", describeConfigs(ofLogger, ""))
}

func playAlterConfigs(c *conn) {
	special := values{
		"ResourceType": {0, 1, 16, 32}, "ResourceName": {"", unknownName, "not legal"}, "Op": {-1, 1, 2, 3, 4},
		"Name": {"", unknownName, "segment.ms"}, "Value": {nil, "", "delete", " compact , delete", "compact,compact", unknownName},
	}
	t := c.createTopic(1)
	alter := func(how string, req kmsg.Request) {
		c.variation = how
		c.vary(special, func(try try) {
			c.must(replaceConfigs(ofTopic, t.name, "retention.ms", "1000"))
			try(req)
			c.ask("the outcome", describeConfigs(ofTopic, t.name, "cleanup.policy", "retention.ms", "segment.ms"))
		})
		c.variation = ""
	}
	alter("replacing", replaceConfigs(ofTopic, t.name, "cleanup.policy", "compact"))
	alter("setting", editConfig(ofTopic, t.name, kmsg.IncrementalAlterConfigOpSet, "cleanup.policy", "compact"))
	alter("appending", editConfig(ofTopic, t.name, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy", "compact"))

	const key = "log.cleaner.min.compaction.lag.ms"
	awaitValue := func(want string) {
		await(c, describeConfigs(ofBroker, "1", key), func(resp *kmsg.DescribeConfigsResponse) bool {
			return *resp.Resources[0].Configs[0].Value == want
		})
		c.ask("the broker", describeConfigs(ofBroker, "1", key))
		c.ask("the cluster", describeConfigs(ofBroker, ""))
		c.ask("a topic", describeConfigs(ofTopic, t.name, "min.compaction.lag.ms"))
	}
	c.ask("for the cluster", replaceConfigs(ofBroker, "", key, "5"))
	awaitValue("5")
	c.ask("for the broker", editConfig(ofBroker, "1", kmsg.IncrementalAlterConfigOpSet, key, "6"))
	awaitValue("6")
	c.ask("for the broker", editConfig(ofBroker, "1", kmsg.IncrementalAlterConfigOpDelete, key, ""))
	c.ask("for the cluster", editConfig(ofBroker, "", kmsg.IncrementalAlterConfigOpDelete, key, ""))
	awaitValue("0")

	special["ResourceName"], special["ValidateOnly"] = []any{"", unknownName, "2"}, nil
	special["Value"] = []any{nil, "", "debug", unknownName}
	c.variation = "a broker"
	c.varyAlone(special, checkConfig(ofBroker, "1", key, "5"))
	c.variation = "a logger"
	c.varyAlone(special, checkConfig(ofLogger, "1", "root", "WARN"))
	c.ask("", replaceConfigs(ofLogger, "1", "root", "INFO"))
}

// playSettingValues finds out which values each of Kafka's settings takes, and which can change at all.
func playSettingValues(c *conn) {
	t := c.createTopic(1)
	for _, setting := range c.topicSettings {
		for _, value := range []string{
			"", "-2", "-1", "0", "1", " 14 ", "+20", "0.5", "1e3", "0x10", "2147483648", "9223372036854775808", "TRUE", "*", "0:1", unknownName,
			*setting.Value, strings.ToUpper(*setting.Value),
		} {
			c.ask("a topic's "+setting.Name+"="+value, checkConfig(ofTopic, t.name, setting.Name, value))
		}
	}
	for _, setting := range c.brokerSettings {
		if setting.Value != nil && setting.Source == kmsg.ConfigSourceDefaultConfig {
			c.ask("a broker's "+setting.Name, checkConfig(ofBroker, "1", setting.Name, *setting.Value))
			c.ask("the cluster's "+setting.Name, checkConfig(ofBroker, "", setting.Name, *setting.Value))
		}
	}
}
