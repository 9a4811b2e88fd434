package voter

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/security"
	"github.com/millrace-broker/millrace/internal/store/znode"
)

const clusterResource = "kafka-cluster"

// admit lets in a certificate that is a node's. The authority that has signed it may have signed every client's too.
func (v *Voter) admit(stores *security.Listener, chain []*x509.Certificate, from net.Addr) error {
	if len(chain) == 0 {
		return errors.New("it has no certificate")
	}
	principal, err := stores.Principal(chain[0])
	if err != nil {
		return err
	}
	own, err := stores.Principal(stores.TLS.Certificates[0].Leaf)
	named := len(chain[0].Subject.Names) > 0 // Some authorities leave every subject empty.
	if err == nil && named && principal == own || slices.Contains(v.settings.SuperUsers, principal) || v.mayActForCluster(principal, from) {
		return nil
	}
	return fmt.Errorf("voter %d does not take %q for a node; add it to super.users there", v.settings.Node, principal)
}

// mayActForCluster goes by the ACLs in the voter's own copy. Unlike a broker, it allows nothing for want of an ACL.
func (v *Voter) mayActForCluster(principal string, from net.Addr) (allowed bool) {
	m := v.member.Load()
	if m == nil || !v.settings.HasACLs {
		return false
	}
	const cluster = kmsg.ACLResourceTypeCluster
	patterns := []znode.ACLPattern{{Type: cluster, Name: clusterResource}, {Type: cluster, Name: "*"}}
	for end := range len(clusterResource) {
		patterns = append(patterns, znode.ACLPattern{Type: cluster, Name: clusterResource[:end+1], Prefixed: true})
	}
	nodes, err := znode.ReadACLs(v.alive, m.copy, patterns)
	if err != nil {
		return false
	}
	for _, node := range nodes {
		if node.Malformed != nil {
			return false
		}
		for _, entry := range node.Entries {
			if !concerns(entry, principal, from.(*net.TCPAddr).IP) {
				continue
			}
			if entry.Permission != kmsg.ACLPermissionTypeAllow {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

func concerns(entry znode.ACLEntry, principal string, from net.IP) bool {
	return (entry.Operation == kmsg.ACLOperationClusterAction || entry.Operation == kmsg.ACLOperationAll) &&
		(entry.Principal == principal || entry.Principal == security.UserPrefix+"*") &&
		(entry.Host == "*" || from.Equal(net.ParseIP(entry.Host)))
}
