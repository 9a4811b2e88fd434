package aclcmd

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/cmd/millrace/internal/client"
)

// clusterName is the name of the cluster as a resource.
const clusterName = "kafka-cluster"

const wildcard = "*"

// selection names ACLs by their parts. To add them it needs every part but the hosts; as a filter, a part that is
// left out matches anything.
type selection struct {
	allow, deny        []string // principals
	hosts              []string
	operations         []kmsg.ACLOperation
	producer, consumer bool
	resources          map[kmsg.ACLResourceType][]string
	prefixed           bool
}

// operationsOn returns what s names for a type of resource. The shorthands stand for what they do in Kafka's tool.
func (s selection) operationsOn(kind kmsg.ACLResourceType) []kmsg.ACLOperation {
	operations := slices.Clone(s.operations)
	switch {
	case s.producer && kind == kmsg.ACLResourceTypeTopic:
		operations = append(operations, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate)
	case s.producer && kind == kmsg.ACLResourceTypeTransactionalId:
		operations = append(operations, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe)
	}
	switch {
	case s.consumer && kind == kmsg.ACLResourceTypeTopic:
		operations = append(operations, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe)
	case s.consumer && kind == kmsg.ACLResourceTypeGroup:
		operations = append(operations, kmsg.ACLOperationRead)
	}
	return operations
}

func (s selection) hasOperations() bool { return len(s.operations) > 0 || s.producer || s.consumer }

func (s selection) patternOf(kind kmsg.ACLResourceType) kmsg.ACLResourcePatternType {
	if s.prefixed && kind != kmsg.ACLResourceTypeCluster {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// matchesExactly reports whether s selects a, with the resource name and pattern type as they are written.
func (s selection) matchesExactly(a client.ACL) bool {
	if len(s.resources) == 0 {
		return s.matchesEntry(a) && (!s.prefixed || a.Pattern == kmsg.ACLResourcePatternTypePrefixed)
	}
	return s.matchesEntry(a) && a.Pattern == s.patternOf(a.Type) && slices.Contains(s.resources[a.Type], a.Name)
}

// matches is [selection.matchesExactly], and also true of an ACL that covers one of s's resources by a prefix or a wildcard.
func (s selection) matches(a client.ACL) bool {
	return s.matchesExactly(a) || !s.prefixed && s.matchesEntry(a) && slices.ContainsFunc(s.resources[a.Type], func(name string) bool {
		if a.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			return strings.HasPrefix(name, a.Name)
		}
		return a.Name == wildcard
	})
}

func (s selection) matchesEntry(a client.ACL) bool {
	principals := s.allow
	if a.Permission == kmsg.ACLPermissionTypeDeny {
		principals = s.deny
	}
	return (len(s.allow)+len(s.deny) == 0 || slices.Contains(principals, a.Principal)) &&
		(len(s.hosts) == 0 || slices.ContainsFunc(s.hosts, func(host string) bool { return asJavaPrints(host) == asJavaPrints(a.Host) })) &&
		(!s.hasOperations() || slices.Contains(s.operationsOn(a.Type), a.Operation))
}

// asJavaPrints writes an address in the one form that Kafka's authorizer matches: IPv6 with all its eight groups.
func asJavaPrints(host string) string {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return host
	}
	addr = addr.Unmap()
	if addr.Is4() {
		return addr.String()
	}
	groups := strings.Split(addr.StringExpanded(), ":")
	for i, group := range groups {
		groups[i] = cmp.Or(strings.TrimLeft(group, "0"), "0")
	}
	return strings.Join(groups, ":")
}

// expand returns, in order, the ACLs that s stands for. It refuses one that a broker would store and never apply.
func (s selection) expand() ([]client.ACL, error) {
	if err := s.checkComplete(); err != nil {
		return nil, err
	}
	var acls []client.ACL
	for kind := kmsg.ACLResourceTypeTopic; kind <= kmsg.ACLResourceTypeUser; kind++ {
		for _, name := range s.resources[kind] {
			if len(s.operationsOn(kind)) == 0 {
				return nil, fmt.Errorf("no operation is given for a resource of type %s", kind)
			}
			for _, operation := range s.operationsOn(kind) {
				acls = append(acls, s.entriesFor(client.ACL{Operation: operation, Type: kind, Pattern: s.patternOf(kind), Name: name})...)
			}
		}
	}
	for _, a := range acls {
		if err := checkACL(a); err != nil {
			return nil, err
		}
	}
	return client.SortACLs(acls), nil
}

func (s selection) checkComplete() error {
	switch {
	case len(s.allow)+len(s.deny) == 0:
		return errors.New("name a principal with --allow or --deny")
	case !s.hasOperations():
		return errors.New("give --operation, --producer or --consumer")
	case (s.producer || s.consumer) && len(s.resources[kmsg.ACLResourceTypeTopic]) == 0:
		return errors.New("--producer and --consumer need --topic")
	case s.consumer && len(s.resources[kmsg.ACLResourceTypeGroup]) == 0:
		return errors.New("--consumer needs --group")
	case len(s.resources) == 0:
		return errors.New("name a resource, such as --topic, --group or --cluster")
	}
	return nil
}

// entriesFor returns a copy of a for each principal and host.
func (s selection) entriesFor(a client.ACL) (acls []client.ACL) {
	hosts := s.hosts
	if len(hosts) == 0 {
		hosts = []string{wildcard}
	}
	byPermission := map[kmsg.ACLPermissionType][]string{kmsg.ACLPermissionTypeAllow: s.allow, kmsg.ACLPermissionTypeDeny: s.deny}
	for permission, principals := range byPermission {
		for _, principal := range principals {
			for _, host := range hosts {
				a.Permission, a.Principal, a.Host = permission, principal, asJavaPrints(host)
				acls = append(acls, a)
			}
		}
	}
	return acls
}

// checkACL refuses an ACL that could never match as its author means it to.
func checkACL(a client.ACL) error {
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
