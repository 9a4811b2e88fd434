package kraft

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/kafka"
	"github.com/millrace-broker/millrace/internal/security"
)

// The records that enclose a run of others, which counts only once it has ended.
const (
	beginRecord = 23
	endRecord   = 24
	abortRecord = 25
)

// recordType applies a record to an image. One without apply says nothing that outlasts a stop of the cluster.
type recordType struct {
	name   string
	newest uint32
	apply  func(*Image, *fields) error
}

var recordTypes = map[uint32]recordType{
	0:  {"RegisterBroker", 4, nil},
	1:  {"UnregisterBroker", 0, nil},
	2:  {"Topic", 0, (*Image).addTopic},
	3:  {"Partition", 2, (*Image).addPartition},
	4:  {"Config", 0, (*Image).changeSetting},
	5:  {"PartitionChange", 2, (*Image).changePartition},
	7:  {"FenceBroker", 0, nil},
	8:  {"UnfenceBroker", 0, nil},
	9:  {"RemoveTopic", 0, (*Image).removeTopic},
	10: {"DelegationToken", 0, (*Image).setToken},
	11: {"UserScramCredential", 0, (*Image).setCredential},
	12: {"FeatureLevel", 0, (*Image).setFeature},
	14: {"ClientQuota", 0, (*Image).changeQuota},
	15: {"ProducerIds", 0, (*Image).reserveProducerIDs},
	17: {"BrokerRegistrationChange", 3, nil},
	18: {"AccessControlEntry", 0, (*Image).addACL},
	19: {"RemoveAccessControlEntry", 0, (*Image).removeACL},
	20: {"NoOp", 0, nil},
	21: {"ZkMigrationState", 0, (*Image).setMigration},
	22: {"RemoveUserScramCredential", 0, (*Image).removeCredential},
	26: {"RemoveDelegationToken", 0, (*Image).removeToken},
	27: {"RegisterController", 0, nil},
	28: {"ClearElr", 0, (*Image).clearEligible},
	29: {"UnregisterController", 0, nil},

	beginRecord: {"BeginTransaction", 0, nil},
	endRecord:   {"EndTransaction", 0, nil},
	abortRecord: {"AbortTransaction", 0, nil},
}

// ErrTooNew matches the error for a record that Kafka 4.4 does not write.
var ErrTooNew = errors.New("only the metadata of Apache Kafka 3.3 to 4.4 can be read")

// openRecord reads the three numbers that frame a record's value.
func openRecord(value []byte) (id uint32, body *fields, err error) {
	body = new(fields)
	body.Src = value
	frame := body.Uvarint()
	id, body.version = body.Uvarint(), body.Uvarint()
	if !body.Ok() {
		return 0, nil, errMalformed
	}
	if known, found := recordTypes[id]; frame != 1 || !found || body.version > known.newest {
		return 0, nil, fmt.Errorf("it has type %d at version %d, in frame %d, and %w", id, body.version, frame, ErrTooNew)
	}
	return id, body, nil
}

// apply leaves the image unfit for use if it fails.
func (im *Image) apply(id uint32, body *fields) error {
	kind := recordTypes[id]
	if kind.apply == nil {
		return nil
	}
	err := kind.apply(im, body)
	if !body.Ok() || err == nil && !body.whole() {
		err = errMalformed
	}
	if err != nil {
		return fmt.Errorf("%sRecord: %w", kind.name, err)
	}
	return nil
}

func (im *Image) addTopic(f *fields) error {
	topic := &Topic{Name: f.CompactString(), Partitions: map[int32]*Partition{}}
	im.Topics[f.Uuid()] = topic
	f.tags(nil)
	return nil
}

func (im *Image) topic(id kafka.TopicID) (*Topic, error) {
	if im.Topics[id] == nil {
		return nil, fmt.Errorf("there is no topic with the id %v", id)
	}
	return im.Topics[id], nil
}

func (im *Image) removeTopic(f *fields) error {
	id := f.Uuid()
	f.tags(nil)
	topic, err := im.topic(id)
	if err == nil {
		delete(im.Topics, id)
		delete(im.Settings, Resource{kmsg.ConfigResourceTypeTopic, topic.Name})
	}
	return err
}

func (im *Image) addPartition(f *fields) error {
	index := f.Int32()
	topic, err := im.topic(f.Uuid())
	if err != nil {
		return err
	}
	p := new(Partition)
	topic.Partitions[index] = p
	for _, list := range []*[]int32{&p.Replicas, &p.ISR, &p.Removing, &p.Adding} {
		f.brokers(list)
	}
	f.Int32() // the leader
	p.LeaderEpoch = f.Int32()
	f.Int32() // the partition epoch
	if f.version >= 1 {
		f.Span(16 * f.count()) // the ids of the replicas' directories
	}
	f.tags(func(tag uint32, value *fields) {
		if list := map[uint32]*[]int32{1: &p.Eligible, 2: &p.LastKnown}[tag]; list != nil {
			value.brokers(list)
		}
	})
	return nil
}

func (im *Image) changePartition(f *fields) error {
	const leaderTag, sameLeader = 1, -2
	index := f.Int32()
	topic, err := im.topic(f.Uuid())
	if err != nil {
		return err
	}
	p := topic.Partitions[index]
	if p == nil {
		return fmt.Errorf("topic %.300q has no partition %d", topic.Name, index)
	}
	lists := map[uint32]*[]int32{0: &p.ISR, 2: &p.Replicas, 3: &p.Removing, 4: &p.Adding, 6: &p.Eligible, 7: &p.LastKnown}
	f.tags(func(tag uint32, value *fields) {
		if list := lists[tag]; list != nil {
			value.brokers(list)
		} else if tag == leaderTag && value.Int32() != sameLeader {
			p.LeaderEpoch++ // The record does not say so. It holds for the same leader too, and for none.
		}
	})
	return nil
}

func (im *Image) clearEligible(f *fields) error {
	name := f.CompactString()
	f.tags(nil)
	for _, topic := range im.Topics {
		if name != "" && name != topic.Name {
			continue
		}
		for _, p := range topic.Partitions {
			p.Eligible, p.LastKnown = nil, nil
		}
	}
	return nil
}

func (im *Image) changeSetting(f *fields) error {
	owner := Resource{kmsg.ConfigResourceType(f.Int8()), f.CompactString()}
	key, value := f.CompactString(), f.CompactNullableString()
	f.tags(nil)
	if im.Settings[owner] == nil {
		im.Settings[owner] = map[string]string{}
	}
	if value != nil {
		im.Settings[owner][key] = *value
		return nil
	}
	delete(im.Settings[owner], key)
	if len(im.Settings[owner]) == 0 {
		delete(im.Settings, owner)
	}
	return nil
}

func (im *Image) addACL(f *fields) error {
	id := f.Uuid()
	im.ACLs[id] = ACL{
		Type: kmsg.ACLResourceType(f.Int8()), Name: f.CompactString(), Pattern: kmsg.ACLResourcePatternType(f.Int8()),
		Principal: f.CompactString(), Host: f.CompactString(),
		Operation: kmsg.ACLOperation(f.Int8()), Permission: kmsg.ACLPermissionType(f.Int8()),
	}
	f.tags(nil)
	return nil
}

func (im *Image) removeACL(f *fields) error {
	delete(im.ACLs, f.Uuid())
	f.tags(nil)
	return nil
}

func (im *Image) setCredential(f *fields) error {
	login := Login{f.CompactString(), security.SCRAM(f.Int8())}
	im.Credentials[login] = security.Credential{
		Salt: bytes.Clone(f.CompactBytes()), StoredKey: bytes.Clone(f.CompactBytes()), ServerKey: bytes.Clone(f.CompactBytes()),
		Iterations: int(f.Int32()),
	}
	f.tags(nil)
	if login.Mechanism != security.SHA256 && login.Mechanism != security.SHA512 {
		return fmt.Errorf("it has mechanism %d, and %w", login.Mechanism, ErrTooNew)
	}
	return nil
}

func (im *Image) removeCredential(f *fields) error {
	delete(im.Credentials, Login{f.CompactString(), security.SCRAM(f.Int8())})
	f.tags(nil)
	return nil
}

func (im *Image) changeQuota(f *fields) error {
	var quota Quota
	parts := map[string]*Name{"user": &quota.User, "client-id": &quota.Client, "ip": &quota.IP}
	for range f.count() {
		kind, name := f.CompactString(), f.CompactNullableString()
		f.tags(nil)
		switch part := parts[kind]; {
		case part == nil:
			return fmt.Errorf("it has an unknown kind of owner, and %w", ErrTooNew)
		case name == nil:
			*part = Name{Present: true, Default: true}
		default:
			*part = Name{Present: true, Text: *name}
		}
	}
	quota.Key = f.CompactString()
	im.Quotas[quota] = f.Float64()
	if remove := f.Bool(); remove {
		delete(im.Quotas, quota)
	}
	f.tags(nil)
	return nil
}

func (im *Image) setToken(f *fields) error {
	token := Token{Owner: f.CompactString(), Requester: f.CompactString()}
	for range f.count() {
		token.Renewers = append(token.Renewers, f.CompactString())
	}
	token.IssuedMs, token.MaxMs, token.ExpiresMs = f.Int64(), f.Int64(), f.Int64()
	im.Tokens[f.CompactString()] = token
	f.tags(nil)
	return nil
}

func (im *Image) removeToken(f *fields) error {
	delete(im.Tokens, f.CompactString())
	f.tags(nil)
	return nil
}

func (im *Image) setFeature(f *fields) error {
	name, level := f.CompactString(), f.Int16()
	f.tags(nil)
	im.Features[name] = level
	if level == 0 {
		delete(im.Features, name)
	}
	return nil
}

func (im *Image) reserveProducerIDs(f *fields) error {
	f.Int32() // the broker
	f.Int64() // its epoch
	im.NextProducerID = max(im.NextProducerID, f.Int64())
	f.tags(nil)
	return nil
}

func (im *Image) setMigration(f *fields) error {
	const never, finished = 0, 3
	state := f.Int8()
	f.tags(nil)
	im.Migrating = state != never && state != finished
	return nil
}
