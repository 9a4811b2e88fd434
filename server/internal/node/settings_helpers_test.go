package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// configured is a topic, a broker or a logger, as requests for settings name it.
type configured struct {
	kind kmsg.ConfigResourceType
	name string
}

var everyBroker = configured{kmsg.ConfigResourceTypeBroker, ""}

func ofTopic(name string) configured { return configured{kmsg.ConfigResourceTypeTopic, name} }

func (b *testBroker) itself() configured {
	return configured{kmsg.ConfigResourceTypeBroker, fmt.Sprint(b.id)}
}

// editRequest takes edits of the forms key=value, key+=items, key-=items, and a bare key to delete.
func editRequest(of configured, edits ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name}
	for _, text := range edits {
		key, value, hasValue := strings.Cut(text, "=")
		edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(key, "+-"), Value: &value}
		switch {
		case !hasValue:
			edit.Op, edit.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(key, "+"):
			edit.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(key, "-"):
			edit.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		resource.Configs = append(resource.Configs, edit)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func sendEdits(tb testing.TB, to kmsg.Requestor, req *kmsg.IncrementalAlterConfigsRequest) kmsg.IncrementalAlterConfigsResponseResource {
	tb.Helper()
	return ask[*kmsg.IncrementalAlterConfigsResponse](tb, to, 1, req).Resources[0]
}

func mustEdit(tb testing.TB, to kmsg.Requestor, of configured, edits ...string) {
	tb.Helper()
	if result := sendEdits(tb, to, editRequest(of, edits...)); result.ErrorCode != 0 {
		tb.Fatalf("%v: %v: %s", edits, kerr.ErrorForCode(result.ErrorCode), deref(result.ErrorMessage))
	}
}

// replaceSettings sends AlterConfigs with key=value pairs.
func replaceSettings(tb testing.TB, to kmsg.Requestor, of configured, settings ...string) (errorCode int16) {
	tb.Helper()
	resource := kmsg.AlterConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name}
	for _, edit := range editRequest(of, settings...).Resources[0].Configs {
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: edit.Name, Value: edit.Value})
	}
	req := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
	return ask[*kmsg.AlterConfigsResponse](tb, to, 2, req).Resources[0].ErrorCode
}

func describeSettings(tb testing.TB, to kmsg.Requestor, of configured, keys ...string) kmsg.DescribeConfigsResponseResource {
	tb.Helper()
	return ask[*kmsg.DescribeConfigsResponse](tb, to, 4, &kmsg.DescribeConfigsRequest{
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: of.kind, ResourceName: of.name, ConfigNames: keys}},
		IncludeSynonyms: true, IncludeDocumentation: true,
	}).Resources[0]
}

// describedValue returns a setting as "value source".
func describedValue(tb testing.TB, to kmsg.Requestor, of configured, key string) string {
	tb.Helper()
	described := describeSettings(tb, to, of, key)
	must(tb, kerr.ErrorForCode(described.ErrorCode))
	if len(described.Configs) != 1 {
		return "absent"
	}
	return fmt.Sprint(deref(described.Configs[0].Value), " ", described.Configs[0].Source)
}
