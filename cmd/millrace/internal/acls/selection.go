package acls

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ClusterName is the name of the cluster as a resource.
const ClusterName = "kafka-cluster"

const wildcard = "*"

// Selection names ACLs by their parts. To add them it needs every part but the hosts; as a filter, a part that is
// left out matches anything.
type Selection struct {
	Allow, Deny        []string // principals
	Hosts              []string
	Operations         []kmsg.ACLOperation
	Producer, Consumer bool
	Resources          map[kmsg.ACLResourceType][]string
	Prefixed           bool
}

// operationsOn returns what s names for a type of resource. The shorthands stand for what they do in Kafka's tool.
func (s Selection) operationsOn(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	operations := slices.Clone(s.Operations)
	switch {
	case s.Producer && kind == kmsg.ACLResourceTypeTopic:
		operations = append(operations, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate)
	case s.Producer && kind == kmsg.ACLResourceTypeTransactionalId:
		operations = append(operations, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe)
	}
	switch {
	case s.Consumer && kind == kmsg.ACLResourceTypeTopic:
		operations = append(operations, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe)
	case s.Consumer && kind == kmsg.ACLResourceTypeGroup:
		operations = append(operations, kmsg.ACLOperationRead)
	}
	return operations
}

func (s Selection) namesOperations() bool { return len(s.Operations) > 0 || s.Producer || s.Consumer }

func (s Selection) patternOf(kind kmsg.ACLResourceType) kmsg.ACLResourcePatternType {
	if s.Prefixed && kind != kmsg.ACLResourceTypeCluster {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// Names says whether s names a, resource and pattern alike.
func (s Selection) Names(a ACL) bool {
	if len(s.Resources) == 0 {
		return s.namesEntry(a) && (!s.Prefixed || a.Pattern == kmsg.ACLResourcePatternTypePrefixed)
	}
	return s.namesEntry(a) && a.Pattern == s.patternOf(a.Type) && slices.Contains(s.Resources[a.Type], a.Name)
}

// Concerns is [Selection.Names], and also true of an ACL that covers one of s's resources by a prefix or a wildcard.
func (s Selection) Concerns(a ACL) bool {
	return s.Names(a) || !s.Prefixed && s.namesEntry(a) && slices.ContainsFunc(s.Resources[a.Type], func(name string) bool {
		if a.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			return strings.HasPrefix(name, a.Name)
		}
		return a.Name == wildcard
	})
}

func (s Selection) namesEntry(a ACL) bool {
	principals := s.Allow
	if a.Permission == kmsg.ACLPermissionTypeDeny {
		principals = s.Deny
	}
	return (len(s.Allow)+len(s.Deny) == 0 || slices.Contains(principals, a.Principal)) &&
		(len(s.Hosts) == 0 || slices.ContainsFunc(s.Hosts, func(host string) bool { return asJavaPrints(host) == asJavaPrints(a.Host) })) &&
		(!s.namesOperations() || slices.Contains(s.operationsOn(a.Type), a.Operation))
}

// asJavaPrints writes an address in the one form that Kafka's authorizer matches: IPv6 with all its eight groups.
func asJavaPrints(host string) string {
	addr, err := netip.ParseAddr(host)
	if addr = addr.Unmap(); err != nil {
		return host
	} else if addr.Is4() {
		return addr.String()
	}
	groups := strings.Split(addr.StringExpanded(), ":")
	for i, group := range groups {
		groups[i] = cmp.Or(strings.TrimLeft(group, "0"), "0")
	}
	return strings.Join(groups, ":")
}

// Expand returns, in order, the ACLs that s stands for. It refuses one that a broker would store and never apply.
func (s Selection) Expand() ([]ACL, error) {
	if err := s.checkComplete(); err != nil {
		return nil, err
	}
	var acls []ACL
	for kind := kmsg.ACLResourceTypeTopic; kind <= kmsg.ACLResourceTypeUser; kind++ {
		for _, name := range s.Resources[kind] {
			if len(s.operationsOn(kind)) == 0 {
				return nil, fmt.Errorf("no operation is given for a resource of type %s", kind)
			}
			for _, operation := range s.operationsOn(kind) {
				acls = append(acls, s.entriesFor(ACL{Operation: operation, Type: kind, Pattern: s.patternOf(kind), Name: name})...)
			}
		}
	}
	for _, a := range acls {
		if err := a.check(); err != nil {
			return nil, err
		}
	}
	return sorted(acls), nil
}

func (s Selection) checkComplete() error {
	switch {
	case len(s.Allow)+len(s.Deny) == 0:
		return errors.New("name a principal with --allow or --deny")
	case !s.namesOperations():
		return errors.New("give --operation, --producer or --consumer")
	case (s.Producer || s.Consumer) && len(s.Resources[kmsg.ACLResourceTypeTopic]) == 0:
		return errors.New("--producer and --consumer need --topic")
	case s.Consumer && len(s.Resources[kmsg.ACLResourceTypeGroup]) == 0:
		return errors.New("--consumer needs --group")
	case len(s.Resources) == 0:
		return errors.New("name a resource, such as --topic, --group or --cluster")
	}
	return nil
}

// entriesFor returns a copy of a for each principal and host.
func (s Selection) entriesFor(a ACL) (acls []ACL) {
	hosts := s.Hosts
	if len(hosts) == 0 {
		hosts = []string{wildcard}
	}
	for permission, principals := range map[kmsg.ACLPermissionType][]string{kmsg.ACLPermissionTypeAllow: s.Allow, kmsg.ACLPermissionTypeDeny: s.Deny} {
		for _, principal := range principals {
			for _, host := range hosts {
				a.Permission, a.Principal, a.Host = permission, principal, asJavaPrints(host)
				acls = append(acls, a)
			}
		}
	}
	return acls
}

func (a ACL) check() error {
	kind, name, _ := strings.Cut(a.Principal, ":")
	if kind == "" || name == "" || kind != "User" && strings.EqualFold(kind, "User") {
		return fmt.Errorf("%q is not a principal like User:alice", a.Principal)
	}
	if a.Principal != kind+":"+strings.TrimSpace(name) || kind != strings.TrimSpace(kind) || strings.Contains(name, ",User:") {
		return fmt.Errorf("%q would match nobody: give one principal at a time, without spaces around its name", a.Principal)
	}
	if name != wildcard && strings.HasSuffix(name, wildcard) {
		return fmt.Errorf("%q would match only itself: principals have no prefixes, and User:* is everybody", a.Principal)
	}
	if _, err := netip.ParseAddr(a.Host); err != nil && a.Host != wildcard {
		return fmt.Errorf("the host %q would match nobody: give one IP address", a.Host)
	}
	if strings.HasSuffix(a.Name, wildcard) && (a.Name != wildcard || a.Pattern == kmsg.ACLResourcePatternTypePrefixed) {
		return fmt.Errorf("%q would match only itself: give * alone for every name, or a prefix without * and --prefixed", a.Name)
	}
	if a.Type == kmsg.ACLResourceTypeTopic && strings.ContainsAny(a.Name, ", ") {
		return fmt.Errorf("%q cannot be a topic: repeat --topic for each", a.Name)
	}
	if known := operationsOf(a.Type); a.Operation != kmsg.ACLOperationAll && !slices.Contains(known, a.Operation) {
		return fmt.Errorf("%s is not an operation on a resource of type %s, which has %v", a.Operation, a.Type, known)
	}
	return nil
}

func operationsOf(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	const (
		read, write, create, remove   = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
		alter, describe               = kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe
		describeConfigs, alterConfigs = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	)
	return map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		kmsg.ACLResourceTypeTopic:           {read, write, create, remove, alter, describe, describeConfigs, alterConfigs},
		kmsg.ACLResourceTypeGroup:           {read, remove, describe, describeConfigs, alterConfigs},
		kmsg.ACLResourceTypeCluster:         {create, alter, describe, describeConfigs, alterConfigs, kmsg.ACLOperationClusterAction, kmsg.ACLOperationIdempotentWrite},
		kmsg.ACLResourceTypeTransactionalId: {write, describe},
		kmsg.ACLResourceTypeDelegationToken: {describe},
		kmsg.ACLResourceTypeUser:            {kmsg.ACLOperationCreateTokens, kmsg.ACLOperationDescribeTokens},
	}[kind]
}
