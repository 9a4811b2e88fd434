// Package control carries out the controller's requests to a broker: LeaderAndIsr, StopReplica and UpdateMetadata.
// It refuses those that are stale, keeps the metadata cache, reads what a new role needs from the store, and
// leaves the partitions themselves to package replica.
package control

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/engine"
	"github.com/millrace-broker/millrace/internal/ratelog"
	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/server/internal/metadata"
	"github.com/millrace-broker/millrace/server/internal/peer"
	"github.com/millrace-broker/millrace/server/internal/replica"
	"github.com/millrace-broker/millrace/server/internal/settings"
)

// AnyBrokerEpoch is the broker epoch of a request that is too old to carry one.
const AnyBrokerEpoch = -1

var errOvertaken = errors.New("the controller has since used a later connection")

// Options are a Receiver's collaborators.
type Options struct {
	// BrokerEpoch returns the epoch of this broker's current registration.
	BrokerEpoch func() int64
	Engine      *engine.Engine
	Metadata    *metadata.Cache
	Topics      *settings.Topics
	Store       store.Store
	Replicas    Replicas
	// Deleted is told of partitions that have left the cluster. It must not block for long.
	Deleted func([]metadata.Removed)
	// Greeted is told when a controller first addresses a registration of this broker. It must not block.
	Greeted func(controllerEpoch int32)
	Logger  *slog.Logger
}

// Replicas is the part of a [replica.Manager] that the controller directs.
type Replicas interface {
	TakeRoles(roles []replica.Role, leaders map[int32]peer.Address) error
	StopReplicas(stops []replica.Stop) error
	MetadataUpdated(topics []kmsg.UpdateMetadataRequestTopicState)
	RetireTopic(topic *metadata.Topic)
}

// Origin says who sent a request, to which registration of this broker, and how.
type Origin struct {
	ControllerID, ControllerEpoch int32
	BrokerEpoch                   int64
	Conn                          uint64 // the connection's serial number; 0 in process, where nothing overtakes
}

// Receiver carries out requests one at a time. It is safe for concurrent use.
//
// A request that fails with STALE_BROKER_EPOCH or STALE_CONTROLLER_EPOCH is refused for good.
// After any other error the controller must be made to send it again.
type Receiver struct {
	opts    Options
	peerLog *ratelog.Logger
	stop    context.CancelFunc
	stopped context.Context
	running sync.WaitGroup

	mu              sync.Mutex // held while a request is carried out; comes before the replica manager's locks
	controllerEpoch int32      // the highest seen
	lastRemote      Origin     // of the last request that came on a connection and was carried out
	lastUpdate      Origin     // of the last UpdateMetadata
}

// New returns a receiver that has heard from no controller yet.
func New(opts Options) *Receiver {
	r := &Receiver{opts: opts, peerLog: ratelog.New(opts.Logger)}
	r.stopped, r.stop = context.WithCancel(context.Background())
	return r
}

// Close refuses further requests, and waits for the work under way. It comes before the replicas are closed.
func (r *Receiver) Close() {
	r.stop()
	r.mu.Lock()
	r.mu.Unlock() //nolint:staticcheck // waits for the request under way, which may start a goroutine
	r.running.Wait()
}

// StopReplica carries out the request of that name, and sets each stop's Err.
func (r *Receiver) StopReplica(from Origin, stops []replica.Stop) error {
	return r.inOrder(kmsg.StopReplica, from, len(stops), func() error { return r.opts.Replicas.StopReplicas(stops) })
}

// inOrder carries out a request unless it is stale.
func (r *Receiver) inOrder(request kmsg.Key, from Origin, partitions int, carryOut func() error) error {
	r.opts.Logger.Debug("request from the controller", "request", request.Name(),
		"controller", from.ControllerID, "controller_epoch", from.ControllerEpoch, "partitions", partitions)
	if from.BrokerEpoch != AnyBrokerEpoch && from.BrokerEpoch < r.opts.BrokerEpoch() {
		return kerr.StaleBrokerEpoch // it was meant for an earlier registration (KIP-380)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.overtakenLocked(from) {
		return errOvertaken
	}
	if err := r.stopped.Err(); err != nil {
		return err
	}
	if from.ControllerEpoch < r.controllerEpoch {
		r.peerLog.Warn("ignored a request from a former controller", "epoch", from.ControllerEpoch, "current", r.controllerEpoch)
		return kerr.StaleControllerEpoch
	}
	r.controllerEpoch = from.ControllerEpoch
	err := carryOut()
	if err == nil && from.Conn != 0 {
		r.lastRemote = from
	}
	return err
}

// overtakenLocked reports whether a request was held up on a connection which the controller has given up. It
// has been repeated by now, and no epoch would keep it from harming a new topic of the same name.
// A controller, Kafka's too, has one connection to a broker at a time, and repeats on a new one what gets no answer.
func (r *Receiver) overtakenLocked(from Origin) bool {
	return from.Conn != 0 && from.ControllerEpoch == r.lastRemote.ControllerEpoch && from.Conn < r.lastRemote.Conn
}
