package api

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/config"
	"github.com/millrace-broker/millrace/server/internal/admin"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

func (s *Server) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	type question struct {
		resource admin.Resource
		keys     string
	}
	asked := withoutRepeatsBy(req.Resources, func(r kmsg.DescribeConfigsRequestResource) question {
		return question{admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}, strings.Join(r.ConfigNames, ",")}
	})
	refusals := make([]error, len(asked))
	var admitted []admin.Resource
	for i, r := range asked {
		resource := admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}
		refusals[i] = s.admitResource(c, kmsg.ACLOperationDescribeConfigs, resource)
		if refusals[i] == nil {
			admitted = append(admitted, resource)
		}
	}
	described := s.Admin.Describe(c.ctx, withoutRepeats(admitted))

	resp := &configsResponse{req: req, asked: asked, described: described, maxBytes: int(s.MaxHandlingBytes)}
	for i, r := range asked {
		err := cmp.Or(refusals[i], described[admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}].Err)
		resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
	if c.conn != nil {
		return resp
	}
	for i := range resp.Resources {
		resp.Resources[i].Configs = resp.appendConfigs(nil, i)
	}
	return &resp.DescribeConfigsResponse
}

var errTooManyConfigs = errcode.New(kerr.PolicyViolation,
	"the answer has reached millrace.max.request.handling.bytes; ask for fewer resources at a time")

// configsResponse describes one resource at a time as it is encoded. All at once, they take several times the reply's memory.
type configsResponse struct {
	kmsg.DescribeConfigsResponse // without the settings

	req       *kmsg.DescribeConfigsRequest
	asked     []kmsg.DescribeConfigsRequestResource // index for index with Resources
	described map[admin.Resource]admin.Description
	maxBytes  int
}

// AppendTo cuts each resource out of a response that has only that one.
func (r *configsResponse) AppendTo(dst []byte) []byte {
	dst = slices.Grow(dst, min(configsReplyBytes(r.req), r.maxBytes))
	dst = binary.BigEndian.AppendUint32(dst, uint32(r.ThrottleMillis))
	headBytes, noTags := 4+4, []byte{}
	if r.IsFlexible() {
		headBytes, noTags = 4+1, []byte{0}
		dst = binary.AppendUvarint(dst, uint64(len(r.Resources))+1)
	} else {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(r.Resources)))
	}
	var encoded []byte
	var configs []kmsg.DescribeConfigsResponseResourceConfig
	for i, resource := range r.Resources {
		if len(dst) < r.maxBytes {
			configs = r.appendConfigs(configs[:0], i)
			resource.Configs = configs
		} else if resource.ErrorCode == 0 {
			resource.ErrorCode, resource.ErrorMessage = errcode.Of(errTooManyConfigs), errcode.Message(errTooManyConfigs)
		}
		one := kmsg.DescribeConfigsResponse{Version: r.Version, Resources: []kmsg.DescribeConfigsResponseResource{resource}}
		if encoded = one.AppendTo(encoded[:0]); encoded == nil {
			return nil
		}
		dst = append(dst, encoded[headBytes:len(encoded)-len(noTags)]...)
	}
	return append(dst, noTags...)
}

func (r *configsResponse) appendConfigs(dst []kmsg.DescribeConfigsResponseResourceConfig, i int,
) []kmsg.DescribeConfigsResponseResourceConfig {
	if r.Resources[i].ErrorCode != 0 {
		return dst
	}
	ask := &r.asked[i]
	for _, entry := range r.described[admin.Resource{Kind: ask.ResourceType, Name: ask.ResourceName}].Entries() {
		if len(ask.ConfigNames) == 0 || slices.Contains(ask.ConfigNames, entry.Name) {
			dst = append(dst, describedConfig(r.req, entry))
		}
	}
	return dst
}

// configsReplyBytes estimates the size of the reply. The store's limit bounds long values, unless a resource is named again.
func configsReplyBytes(req *kmsg.DescribeConfigsRequest) (bytes int) {
	const topicSettings, groupSettings, brokerSettings, longValueBytes = 36, 12, 360, 32 << 10
	settingBytes := 48
	if req.IncludeSynonyms {
		settingBytes += 28
	}
	if req.IncludeDocumentation {
		settingBytes += 128
	}
	seen := map[admin.Resource]bool{}
	for _, r := range req.Resources {
		settings := brokerSettings
		switch r.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			settings = topicSettings
		case kmsg.ConfigResourceTypeGroupConfig:
			settings = groupSettings
			bytes += copies * 3 * len(r.ResourceName) // its path, in which a byte can take three
		default:
		}
		bytes += len(r.ResourceName) + settingBytes*min(settings, cmp.Or(len(r.ConfigNames), settings))
		resource := admin.Resource{Kind: r.ResourceType, Name: r.ResourceName}
		if seen[resource] {
			bytes += longValueBytes
		}
		seen[resource] = true
	}
	return bytes
}

func describedConfig(req *kmsg.DescribeConfigsRequest, entry config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, IsSensitive: entry.Sensitive,
		Source: kmsg.ConfigSource(entry.Source), IsDefault: entry.Source == config.SourceDefault, ConfigType: kmsg.ConfigType(entry.Type),
	}
	if req.IncludeDocumentation && entry.Doc != "" {
		out.Documentation = &entry.Doc
	}
	if req.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: kmsg.ConfigSource(synonym.Source),
			})
		}
	}
	return out
}

// admitResource says why the caller may not do op to a resource on this broker.
func (s *Server) admitResource(c *call, op kmsg.ACLOperation, r admin.Resource) error {
	if r.Kind == kmsg.ConfigResourceTypeTopic {
		return c.authorizeTopic(op, r.Name)
	}
	if r.Kind == kmsg.ConfigResourceTypeGroupConfig {
		return c.authorizeGroup(op, r.Name)
	}
	if err := c.authorizeCluster(op); err != nil {
		return err
	}
	if r.Kind != kmsg.ConfigResourceTypeBroker && r.Kind != kmsg.ConfigResourceTypeBrokerLogger {
		return errcode.New(kerr.InvalidRequest, "resources of type %d have no settings; topics, groups, brokers and broker loggers do", r.Kind)
	}
	if r.Kind == kmsg.ConfigResourceTypeBroker && r.Name == "" {
		return nil
	}
	if id, err := strconv.Atoi(r.Name); err != nil || id != int(s.ID) {
		return errcode.New(kerr.InvalidRequest, "this is broker %d, and the request is for %q", s.ID, r.Name)
	}
	return nil
}
