//go:build integration

package differential

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/segment/batch"
)

// fields is a reply: each value under a path such as .Topics[a].Partitions[0].ErrorCode.
// This file holds all that is normalised on the way: ids, times, addresses and wording.
type fields map[string]string

// connectionField is "open" or "closed".
const connectionField = "connection"

// identifiers are the fields by which the items of a list are matched, the first that an item has.
// Kafka keeps such lists in hash tables, so their order means nothing. Other lists are matched by position.
var identifiers = [][]string{
	{"Partition", "Topic"},
	{"Topic"},
	{"TopicID"},
	{"TopidID"}, // as kmsg spells it in one reply
	{"Group"},
	{"GroupID"},
	{"TransactionalID"},
	{"MemberID"},
	{"ResourceType", "ResourceName", "ResourcePatternType", "Principal", "Host", "Operation", "PermissionType"},
	{"Principal", "Host", "Operation", "PermissionType"},
	{"Type", "Name"},
	{"Name"},
	{"Key"},
	{"NodeID"},
	{"ApiKey"},
	{"User"},
	{"Mechanism"},
	{"TokenID"},
	{"Dir"},
	{"Feature"},
	{"Entity"},
	{"ProducerID", "FirstOffset"},
}

// sets are the lists of plain values that Kafka keeps in hash tables.
var sets = []string{"Partitions", "SupportedMechanisms", "UnknownStateFilters", "SubscribedTopics", "SubscribedTopicNames"}

// The ids that brokers give to members of classic groups and of consumer groups.
var (
	uuid      = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	shortUUID = regexp.MustCompile(`^[\w-]{22}$`)
)

func (s *script) flatten(resp kmsg.Response) fields {
	if resp == nil {
		return fields{connectionField: "closed"}
	}
	if granted, ok := resp.(*kmsg.InitProducerIDResponse); ok && granted.ErrorCode == 0 {
		s.alias("producer", granted.ProducerID)
	}
	out := fields{connectionField: "open"}
	s.flattenStruct(out, "", reflect.ValueOf(resp).Elem())
	return out
}

func (s *script) flattenStruct(out fields, path string, v reflect.Value) {
	s.learnTopicID(v)
	for field, value := range v.Fields() {
		path := path + "." + field.Name
		switch {
		case strings.HasSuffix(field.Name, "ErrorMessage"):
		case field.Name == "RecordBatches" || field.Name == "Records":
			s.flattenRecords(out, path, value.Bytes())
		case field.Name == "UnknownTags":
			value.Addr().Interface().(*kmsg.Tags).Each(func(tag uint32, content []byte) {
				out[fmt.Sprintf("%s[%d]", path, tag)] = fmt.Sprintf("%x", content)
			})
		case value.Kind() == reflect.Struct:
			s.flattenStruct(out, path, value)
		case field.Name == "Assignment" && value.Kind() == reflect.Pointer && !value.IsNil():
			out[path] = "present"
			s.flattenStruct(out, path, value.Elem())
		case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
			s.flattenList(out, path, value)
		default:
			out[path] = s.text(field.Name, value)
		}
	}
}

func (s *script) flattenList(out fields, path string, list reflect.Value) {
	out[path] = "null" // as kmsg also decodes an empty list that cannot be null
	if !list.IsNil() && list.Len() == 0 {
		out[path] = "list"
	}
	for i := range list.Len() {
		item := list.Index(i)
		s.learnTopicID(item)
		id := cmp.Or(s.identify(item), fmt.Sprint("#", i))
		if s.isForeign(id) {
			continue
		}
		for out[path+"["+id+"]"] != "" {
			id += " again"
		}
		out[path], out[path+"["+id+"]"] = "list", "present"
		s.flattenStruct(out, path+"["+id+"]", item)
	}
}

func (s *script) identify(item reflect.Value) string {
	for _, names := range identifiers {
		if first := item.FieldByName(names[0]); !first.IsValid() || (names[0] == "Topic" && first.IsZero()) {
			continue
		}
		var parts []string
		for _, name := range names {
			if field := item.FieldByName(name); field.IsValid() {
				parts = append(parts, s.text(name, field))
			}
		}
		return strings.Join(parts, " ")
	}
	return ""
}

var scriptedName = regexp.MustCompile(`[a-z]+-\d+-\d+`)

func (s *script) isForeign(id string) bool {
	owner := s.owners[scriptedName.FindString(id)]
	return owner != nil && owner != s
}

func (s *script) learnTopicID(v reflect.Value) {
	topic, id := reflect.Indirect(v.FieldByName("Topic")), v.FieldByName("TopicID")
	if topic.IsValid() && id.IsValid() && !topic.IsZero() && !id.IsZero() && id.Interface() != unknownID {
		key := fmt.Sprintf("%x", id.Interface())
		s.aliases[key] = cmp.Or(s.aliases[key], "id of "+topic.String())
	}
}

// alias names an id after the script that first saw it, and how many of its kind that had seen.
func (s *script) alias(kind string, id any) string {
	key := fmt.Sprint(kind, id)
	if s.aliases[key] == "" {
		s.aliased[kind]++
		s.aliases[key] = fmt.Sprintf("%s %s-%d-%d", kind, s.scenario.name, s.round, s.aliased[kind])
		s.owners[scriptedName.FindString(s.aliases[key])] = s
	}
	return s.aliases[key]
}

func (s *script) text(name string, v reflect.Value) string {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return "null"
	}
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Array:
		id := fmt.Sprintf("%x", v.Interface())
		return cmp.Or(s.aliases[id], id)
	case v.CanInt():
		return s.number(name, v.Int())
	case v.Kind() == reflect.Slice && v.Len() == 0 && v.IsNil():
		return "null"
	case (v.Kind() == reflect.Slice || v.Kind() == reflect.String) && v.Len() == 0:
		return "empty"
	case name == "ClusterID" || name == "TokenID" || name == "HMAC" || name == "SASLAuthBytes":
		return s.alias(name, v.Interface())
	case name == "MemberID" && shortUUID.MatchString(v.String()):
		return s.alias("member", v.String())
	case name == "Documentation":
		return "some text"
	case v.Kind() == reflect.String:
		return s.addresses.Replace(uuid.ReplaceAllStringFunc(v.String(), func(id string) string { return s.alias("member", id) }))
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return content(v.Bytes())
	case v.Kind() == reflect.Slice:
		var items []string
		for _, item := range v.Seq2() {
			items = append(items, s.text("", item))
		}
		if slices.Contains(sets, name) || name == "Entity" {
			slices.Sort(items)
		}
		return strings.Join(items, ",")
	case v.Kind() == reflect.Struct:
		return s.text("", v.Field(0)) + "=" + s.text("", v.Field(1)) // a part of a quota's entity
	default:
		return fmt.Sprint(v.Interface())
	}
}

func (s *script) number(name string, n int64) string {
	switch {
	case strings.HasSuffix(name, "ErrorCode") && n != 0:
		return kerr.TypedErrorForCode(int16(n)).Message
	case name == "Port":
		return strings.TrimPrefix(s.addresses.Replace(fmt.Sprint(":", n)), ":")
	case name == "SessionID" && n != 0:
		return s.alias("session", n)
	case name == "ProducerID":
		return cmp.Or(s.aliases[fmt.Sprint("producer", n)], fmt.Sprint(n))
	case (name == "ProducerIDStart" || name == "UsableBytes") && n > 0:
		return "positive"
	case name == "SessionLifetimeMillis" && n > 0:
		return moment(time.Now().UnixMilli() + n)
	case strings.HasSuffix(name, "Timestamp") || name == "LogAppendTime":
		return moment(n)
	default:
		return fmt.Sprint(n)
	}
}

// moment gives a time that a broker's clock has set to the nearest hour from now. Scripts use times long past.
func moment(ms int64) string {
	const year = 365 * 24 * time.Hour
	if ahead := time.Until(time.UnixMilli(ms)); ahead.Abs() < year {
		return fmt.Sprint("now+", ahead.Round(time.Hour))
	}
	return fmt.Sprint(ms)
}

func content(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%.16q (%d bytes, %08x)", data, len(data), crc32.ChecksumIEEE(data))
}

// flattenRecords describes each batch in a line. Compressed bytes depend on the
// library and checksums on ids and times, so it looks at what they stand for.
func (s *script) flattenRecords(out fields, path string, data []byte) {
	out[path] = "list"
	if data == nil {
		out[path] = "null"
	}
	for i := 0; len(data) > 0; i++ {
		b, rest, err := batch.Next(data)
		if err != nil {
			out[path+".Rest"] = "part of a batch"
			return
		}
		line := fmt.Sprintf("magic %d, %v, to offset %d, epoch %d, until %s, append time %t, %s epoch %d sequence %d, transactional %t, control %t, %v:",
			b.Magic(), b.Codec(), b.LastOffset(), b.LeaderEpoch(), moment(b.MaxTimestamp()), b.IsLogAppendTime(),
			s.number("ProducerID", b.ProducerID()), b.ProducerEpoch(), b.BaseSequence(), b.IsTransactional(), b.IsControl(), b.CheckCRC())
		for record, err := range b.Records(1 << 24) {
			line += fmt.Sprintf(" {%d %s %s %s %q %v}", record.Offset, moment(record.Timestamp),
				content(record.Key), content(record.Value), slices.Collect(record.Headers()), err)
		}
		out[fmt.Sprintf("%s[#%d]", path, i)], data = line, rest
	}
}
