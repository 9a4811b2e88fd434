package zookeeper

import (
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// openPath is where ancient consumers write, so Kafka never protects it.
const openPath = "/consumers"

// secretPrefixes begin the paths of credentials, encrypted passwords and delegation tokens.
var secretPrefixes = []string{"/config/users", "/config/brokers", "/delegation_token/tokens"}

// aclOf returns the ACL that a Java broker gives a new node. The server replaces
// the scheme "auth" with every identity that the connection has proved.
func (s *Store) aclOf(path string) []zk.ACL {
	switch {
	case !s.options.SetACL || path == openPath:
		return zk.WorldACL(zk.PermAll)
	case slices.ContainsFunc(secretPrefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) }):
		return zk.AuthACL(zk.PermAll)
	}
	return append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...)
}
