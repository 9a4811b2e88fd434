package znode

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
)

// Every authorizer listens to both feeds.
var (
	LiteralACLChanges  = Feed{"/kafka-acl-changes", "acl_changes_"}
	PrefixedACLChanges = Feed{"/kafka-acl-extended-changes", "acl_changes_"}
)

// ACLPattern names the resources that the entries of one node apply to.
type ACLPattern struct {
	Type     kmsg.ACLResourceType
	Name     string
	Prefixed bool
}

// ACLEntry allows or denies one operation to one principal.
type ACLEntry struct {
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// ACLNode is what is stored for a pattern. A missing node has no entries.
type ACLNode struct {
	Entries []ACLEntry
	// Malformed says why the entries are unknown, if they are.
	Malformed error

	exists  bool
	version int32
}

func (p ACLPattern) parent() string {
	if p.Prefixed {
		return "/kafka-acl-extended/prefixed/" + pascalCase(p.Type)
	}
	return "/kafka-acl/" + pascalCase(p.Type)
}

// Path returns the path of the pattern's node.
func (p ACLPattern) Path() string { return p.parent() + "/" + p.Name }

// Check says why no node can hold the pattern.
func (p ACLPattern) Check() error {
	switch {
	case p.Type < kmsg.ACLResourceTypeTopic || p.Type > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("%v is not a type of resource", p.Type)
	case p.Name == "":
		return errors.New("the resource name is empty")
	case strings.Contains(p.Name, "/") || store.CheckPath(p.Path()) != nil:
		return fmt.Errorf("the resource name %.100q cannot be the name of a znode", p.Name)
	}
	return nil
}

// Check says why Kafka could not read the entry.
func (e ACLEntry) Check() error {
	switch {
	case !strings.Contains(e.Principal, ":"):
		return fmt.Errorf("the principal %.100q is not of the form User:name", e.Principal)
	case e.Operation < kmsg.ACLOperationAll || e.Operation > kmsg.ACLOperationDescribeTokens:
		return fmt.Errorf("%v is not an operation", e.Operation)
	case e.Permission != kmsg.ACLPermissionTypeAllow && e.Permission != kmsg.ACLPermissionTypeDeny:
		return fmt.Errorf("%v is neither ALLOW nor DENY", e.Permission)
	}
	return nil
}

// pascalCase turns TRANSACTIONAL_ID into TransactionalId.
func pascalCase(value fmt.Stringer) string {
	var out strings.Builder
	for word := range strings.SplitSeq(value.String(), "_") {
		out.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return out.String()
}

// aclParents returns a pattern without a name for each node whose children hold ACLs.
func aclParents() (parents []ACLPattern) {
	for t := kmsg.ACLResourceTypeTopic; t <= kmsg.ACLResourceTypeUser; t++ {
		parents = append(parents, ACLPattern{Type: t}, ACLPattern{Type: t, Prefixed: true})
	}
	return parents
}

// CreateACLRoots creates what an authorizer needs, where it is missing.
func CreateACLRoots(ctx context.Context, s store.Store) error {
	roots := []string{LiteralACLChanges.Root, PrefixedACLChanges.Root}
	for _, p := range aclParents() {
		roots = append(roots, p.parent())
	}
	if err := ensure(ctx, s, roots); err != nil {
		return fmt.Errorf("create the znodes for ACLs: %w", err)
	}
	return nil
}

// ACLPatterns lists the patterns that have a node.
func ACLPatterns(ctx context.Context, s store.Store) (patterns []ACLPattern, err error) {
	for _, p := range aclParents() {
		names, err := Children(ctx, s, p.parent())
		if err != nil {
			return nil, err
		}
		for _, p.Name = range names {
			patterns = append(patterns, p)
		}
	}
	return patterns, nil
}

// ReadACLs reads the nodes of patterns in one batch, and leaves out those that are missing.
func ReadACLs(ctx context.Context, s store.Reader, patterns []ACLPattern) (map[ACLPattern]ACLNode, error) {
	nodes := make(map[ACLPattern]ACLNode, len(patterns))
	_, err := readEach(ctx, s, patterns, ACLPattern.Path, func(p ACLPattern, node store.Node) error {
		entries, err := decodeACLs(node.Data)
		if err != nil {
			err = fmt.Errorf("read %s: %w", p.Path(), err)
		}
		nodes[p] = ACLNode{Entries: entries, Malformed: err, exists: true, version: node.Stat.Version}
		return nil
	})
	return nodes, err
}

// UpdateACLs replaces the entries of each of the distinct patterns with what change makes of them,
// and tells every authorizer. It calls change again after losing a race, and returns the failures.
func UpdateACLs(
	ctx context.Context, s store.Store, patterns []ACLPattern, change func(ACLPattern, []ACLEntry) []ACLEntry,
) map[ACLPattern]error {
	failures := map[ACLPattern]error{}
	for len(patterns) > 0 {
		nodes, err := ReadACLs(ctx, s, patterns)
		var written []ACLPattern
		var txns [][]store.Op
		for _, p := range patterns {
			if node := nodes[p]; err != nil || node.Malformed != nil {
				failures[p] = errors.Join(err, node.Malformed)
			} else if entries := change(p, slices.Clone(node.Entries)); !slices.Equal(entries, node.Entries) {
				written = append(written, p)
				txns = append(txns, []store.Op{writeACLs(p, node, entries), notifyACLs(p)})
			}
		}
		patterns = nil
		for i, outcome := range s.MultiEach(ctx, txns) {
			if p := written[i]; lostACLRace(outcome.Err, nodes[p]) {
				patterns = append(patterns, p)
			} else if outcome.Err != nil {
				failures[p] = fmt.Errorf("write the ACLs under %s: %w", path.Dir(p.Path()), outcome.Err)
			}
		}
	}
	return failures
}

func lostACLRace(err error, read ACLNode) bool {
	return failedOp(err) == 0 &&
		(errors.Is(err, store.ErrBadVersion) || errors.Is(err, store.ErrNodeExists) || read.exists && errors.Is(err, store.ErrNoNode))
}

func writeACLs(p ACLPattern, read ACLNode, entries []ACLEntry) store.Op {
	if len(entries) == 0 {
		return store.Delete(p.Path(), read.version)
	}
	return put(p.Path(), encodeACLs(entries), read.exists, read.version)
}

type aclsJSON struct {
	Version int            `json:"version"`
	Entries []aclEntryJSON `json:"acls"`
}

type aclEntryJSON struct {
	Principal  string `json:"principal"`
	Permission string `json:"permissionType"`
	Operation  string `json:"operation"`
	Host       string `json:"host"`
}

func encodeACLs(entries []ACLEntry) []byte {
	contents := aclsJSON{Version: 1}
	for _, e := range entries {
		contents.Entries = append(contents.Entries, aclEntryJSON{e.Principal, pascalCase(e.Permission), pascalCase(e.Operation), e.Host})
	}
	return encodeJSON(contents)
}

func decodeACLs(data []byte) (entries []ACLEntry, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	contents, err := decodeJSON[aclsJSON](data)
	if err != nil {
		return nil, err
	}
	if contents.Version != 1 || contents.Entries == nil {
		return nil, malformed(`not a list of "acls" of version 1`)
	}
	for _, stored := range contents.Entries {
		e := ACLEntry{Principal: stored.Principal, Host: stored.Host}
		e.Operation, _ = kmsg.ParseACLOperation(stored.Operation) // Check refuses what does not parse.
		e.Permission, _ = kmsg.ParseACLPermissionType(stored.Permission)
		if err := e.Check(); err != nil {
			return nil, malformed("%v", err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

type aclChangeJSON struct {
	Version     int    `json:"version"`
	Type        string `json:"resourceType"`
	Name        string `json:"name"`
	PatternType string `json:"patternType"`
}

func notifyACLs(p ACLPattern) store.Op {
	if p.Prefixed {
		return PrefixedACLChanges.Append(encodeJSON(aclChangeJSON{1, p.Type.String(), p.Name, "PREFIXED"}))
	}
	return LiteralACLChanges.Append([]byte(p.Type.String() + ":" + p.Name))
}

// DecodeACLChange returns the pattern that a notification in either feed is about.
func DecodeACLChange(feed Feed, data []byte) (p ACLPattern, err error) {
	var change aclChangeJSON
	if feed == LiteralACLChanges {
		change.Type, change.Name, _ = strings.Cut(string(data), ":")
	} else if change, err = decodeJSON[aclChangeJSON](data); err != nil {
		return p, err
	}
	p = ACLPattern{Name: change.Name, Prefixed: strings.EqualFold(change.PatternType, "PREFIXED")}
	p.Type, _ = kmsg.ParseACLResourceType(change.Type) // Check refuses what does not parse.
	if err := p.Check(); err != nil {
		return ACLPattern{}, malformed("%v", err)
	}
	return p, nil
}
