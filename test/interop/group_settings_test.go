//go:build integration

package interop

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/test/internal/harness"
)

// spreadGroupSetting sets one on the first broker, and waits for the second to go by it.
func spreadGroupSetting(t *testing.T, first, second *harness.Broker) {
	t.Helper()
	const id = "../jobs 😀"
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: id,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}},
	}}}).RequestWith(t.Context(), first.Client().SeedBrokers()[0])
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(resp.Resources[0].ErrorCode))

	other := second.Client().SeedBrokers()[0]
	harness.Eventually(t, "the other broker has the setting", func() error {
		listed, err := (&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{32}}).RequestWith(t.Context(), other)
		if err == nil && (len(listed.ConfigResources) != 1 || listed.ConfigResources[0].Name != id) {
			err = fmt.Errorf("it lists %v", listed.ConfigResources)
		}
		return err
	})
}

func TestGroupSettingsOnAQuorum(t *testing.T) {
	t.Parallel()
	brokers := harness.StartCluster(t, nil, nil, harness.Millrace, harness.Millrace)
	spreadGroupSetting(t, brokers[0], brokers[1])
}

func TestGroupSettingsPassKafkaByAndTravelInAnExport(t *testing.T) {
	t.Parallel()
	brokers := harness.StartCluster(t, harness.StartZooKeeper(t), nil, harness.Millrace, harness.Millrace, harness.Kafka)
	spreadGroupSetting(t, brokers[0], brokers[1])

	// Kafka reads its feed in order, so it has seen all that there was once it follows a later change.
	kafka := brokers[2]
	commands{t, brokers[0].Addr()}.run("config set --all-brokers log.retention.ms=123456789", "", "Set")
	commands{t, kafka.Addr()}.await("config describe --broker 3 log.retention.ms", "123456789")
	for line := range strings.Lines(kafka.Log()) {
		if strings.Contains(line, "jobs") || strings.Contains(line, "change notification") && strings.Contains(line, "ERROR") {
			t.Errorf("Kafka logs %s", line)
		}
	}

	file, alone := filepath.Join(t.TempDir(), "export"), harness.NewBroker(t, harness.Millrace, nil)
	harness.MillraceTool(t, "metadata", "export", brokers[0].PropertiesFile(), "--output", file).Must()
	harness.MillraceTool(t, "metadata", "import", alone.PropertiesFile(), "--input", file).Must()
	alone.Start()
	harness.Eventually(t, "the imported setting", func() error {
		shown := harness.MillraceTool(t, "config", "describe", "--group", "../jobs 😀", "--brokers", alone.Addr()).Try()
		if !strings.Contains(shown.Stdout, "earliest") {
			return fmt.Errorf("got %+v", shown)
		}
		return nil
	})
}
