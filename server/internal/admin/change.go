package admin

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// maxValueBytes is the longest string that DescribeConfigs can return at every version.
const maxValueBytes = math.MaxInt16

// Change is what a request wants done to the settings of one topic, one group, one broker or the cluster.
type Change struct {
	Edits        []kmsg.IncrementalAlterConfigsRequestResourceConfig
	Replace      bool // settings that no edit names are removed
	ValidateOnly bool
	Principal    string // who asks, for the log
}

// check says what is wrong with the edits, whatever they are applied to.
func (c Change) check() error {
	named := map[string]bool{}
	for _, edit := range c.Edits {
		switch {
		case named[edit.Name]:
			return errcode.New(kerr.InvalidRequest, "the request names %q more than once", edit.Name)
		case edit.Op < kmsg.IncrementalAlterConfigOpSet || edit.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return errcode.New(kerr.InvalidRequest, "%d is not an operation on a setting", edit.Op)
		case edit.Value == nil && edit.Op != kmsg.IncrementalAlterConfigOpDelete:
			return errcode.New(kerr.InvalidRequest, "%q has no value", edit.Name)
		}
		named[edit.Name] = true
	}
	return nil
}

// apply makes checked edits. inherited returns what a list holds while settings lack it, and false for any other key.
func (c Change) apply(settings map[string]string, inherited func(key string) (string, bool)) error {
	if c.Replace {
		clear(settings)
	}
	for _, edit := range c.Edits {
		switch edit.Op {
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(settings, edit.Name)
		case kmsg.IncrementalAlterConfigOpSet:
			settings[edit.Name] = *edit.Value
		default:
			list, isList := inherited(edit.Name)
			if !isList {
				return errcode.New(kerr.InvalidConfig, "%q is not a list, so it can only be set or deleted", edit.Name)
			}
			if own, ok := settings[edit.Name]; ok {
				list = own
			}
			settings[edit.Name] = editList(list, edit.Op, *edit.Value)
		}
		for _, text := range []string{edit.Name, settings[edit.Name]} {
			if len(text) > maxValueBytes || !utf8.ValidString(text) {
				return errcode.New(kerr.InvalidConfig, "%.200q: use UTF-8 text of at most %d bytes", edit.Name, maxValueBytes)
			}
		}
	}
	return nil
}

// editList appends or subtracts items. The result holds each item once, in the order of first mention.
func editList(list string, op kmsg.IncrementalAlterConfigOp, items string) string {
	skipped := map[string]bool{"": true}
	if op == kmsg.IncrementalAlterConfigOpAppend {
		list += "," + items
	} else {
		for item := range strings.SplitSeq(items, ",") {
			skipped[strings.TrimSpace(item)] = true
		}
	}
	var kept []string
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if !skipped[item] {
			kept = append(kept, item)
			skipped[item] = true
		}
	}
	return strings.Join(kept, ",")
}
