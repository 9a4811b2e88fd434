package acl

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/server/internal/errcode"
)

// Binding is one ACL.
type Binding struct {
	znode.ACLPattern
	znode.ACLEntry
}

// PatternType returns how a pattern matches, as the protocol numbers it.
func PatternType(p znode.ACLPattern) kmsg.ACLResourcePatternType {
	if p.Prefixed {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// Filter selects ACLs. A nil string or an ANY selects whatever is there. The
// pattern type MATCH selects all that apply to the resource of that name.
type Filter struct {
	Type            kmsg.ACLResourceType
	Name            *string
	PatternType     kmsg.ACLResourcePatternType
	Principal, Host *string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Check refuses a filter that holds a number without a meaning.
func (f *Filter) Check() error {
	if f.Type < kmsg.ACLResourceTypeAny || f.Type > kmsg.ACLResourceTypeUser ||
		f.PatternType < kmsg.ACLResourcePatternTypeAny || f.PatternType > kmsg.ACLResourcePatternTypePrefixed ||
		f.Operation < kmsg.ACLOperationAny || f.Operation > kmsg.ACLOperationDescribeTokens ||
		f.Permission < kmsg.ACLPermissionTypeAny || f.Permission > kmsg.ACLPermissionTypeAllow {
		return errcode.New(kerr.InvalidRequest, "the filter has an unknown part: resource type %v, pattern type %v, operation %v, permission %v",
			f.Type, f.PatternType, f.Operation, f.Permission)
	}
	return nil
}

func (f *Filter) selectsEntry(e znode.ACLEntry) bool {
	return (f.Principal == nil || *f.Principal == e.Principal) && (f.Host == nil || *f.Host == e.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == e.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == e.Permission)
}

func (f *Filter) selectsKindOf(p znode.ACLPattern) bool {
	return (f.Type == kmsg.ACLResourceTypeAny || f.Type == p.Type) &&
		(f.PatternType == kmsg.ACLResourcePatternTypeAny || f.PatternType == kmsg.ACLResourcePatternTypeMatch ||
			f.PatternType == PatternType(p))
}

// selected returns the patterns that f selects. Those that it names are among
// them even without a list here, as another broker may just have made one.
func (x *index) selected(f *Filter) (patterns []znode.ACLPattern) {
	consider := func(p znode.ACLPattern) {
		if f.selectsKindOf(p) && (x.lists[p] != nil || p.Type == f.Type && p.Name == *f.Name && p.Check() == nil) {
			patterns = append(patterns, p)
		}
	}
	if f.Name == nil {
		for p := range x.lists {
			consider(p)
		}
		return patterns
	}
	for kind := kmsg.ACLResourceTypeTopic; kind <= kmsg.ACLResourceTypeUser; kind++ {
		if f.PatternType != kmsg.ACLResourcePatternTypeMatch {
			consider(znode.ACLPattern{Type: kind, Name: *f.Name})
			consider(znode.ACLPattern{Type: kind, Name: *f.Name, Prefixed: true})
			continue
		}
		for p := range x.covering(kind, *f.Name) {
			consider(p)
		}
	}
	return patterns
}
