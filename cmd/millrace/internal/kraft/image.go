// Package kraft reads the metadata log of Apache Kafka 3.3 to 4.4. It changes no file, and judges nothing that it finds.
//
// Memory is bounded by the size of the files. Errors never quote a record, as records hold credentials.
package kraft

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/security"
)

// Image is the metadata at the end of one node's copy of the log.
type Image struct {
	// Epoch and End order the copies: among a majority of voters, the highest has all that was committed.
	Epoch int32
	End   int64
	// Voters is the size of Kafka's quorum, or 0 if the log does not tell.
	Voters int
	// TornBytes at the log's end are no whole batch, as after a crash.
	TornBytes int64

	Features       map[string]int16
	Migrating      bool // from ZooKeeper
	Topics         map[kafka.TopicID]*Topic
	Settings       map[Resource]map[string]string
	ACLs           map[[16]byte]ACL
	Credentials    map[Login]security.Credential
	Quotas         map[Quota]float64
	Tokens         map[string]Token
	NextProducerID int64
}

func newImage() *Image {
	return &Image{
		Features: map[string]int16{}, Topics: map[kafka.TopicID]*Topic{}, Settings: map[Resource]map[string]string{},
		ACLs: map[[16]byte]ACL{}, Credentials: map[Login]security.Credential{}, Quotas: map[Quota]float64{}, Tokens: map[string]Token{},
	}
}

// Topic has its partitions by index.
type Topic struct {
	Name       string
	Partitions map[int32]*Partition
}

// Partition is an assignment and its state.
type Partition struct {
	Replicas, Adding, Removing []int32
	LeaderEpoch                int32
	ISR                        []int32
	// Eligible replicas left the ISR while nothing could be committed. LastKnown are the last resort when both are empty.
	Eligible, LastKnown []int32
}

// Resource owns settings. The broker with the empty name stands for all.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

// ACL is one rule. Its numbers may be ones that kmsg has no name for.
type ACL struct {
	Type            kmsg.ACLResourceType
	Name            string
	Pattern         kmsg.ACLResourcePatternType
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Login names a credential.
type Login struct {
	User      string
	Mechanism security.SCRAM
}

// Quota names one limit of a user, a client id, both, or an address.
type Quota struct {
	User, Client, IP Name
	Key              string
}

// Name is a part of a quota's owner. The zero value is absent.
type Name struct {
	Present, Default bool
	Text             string
}

// Token is a delegation token. Its HMAC is not stored.
type Token struct {
	Owner, Requester           string
	Renewers                   []string
	IssuedMs, MaxMs, ExpiresMs int64
}
