package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-broker/millrace/internal/store"
	"github.com/millrace-broker/millrace/internal/store/znode"
	"github.com/millrace-broker/millrace/internal/vfs/memfs"
)

const longestOutage = 4 * time.Second

type fault struct {
	name    string
	weight  int
	inflict func(*process)
}

var faults = []fault{
	{"is killed", 4, (*process).kill},
	{"loses power", 2, (*process).losePower},
	{"loses power, as all others do", 2, (*process).blackOut},
	{"loses its disk", 2, (*process).loseDisk},
	{"shuts down", 2, (*process).shutDown},
	{"is paused", 3, (*process).pause},
	{"loses its session", 2, (*process).loseSession},
	{"is paused until its session expires", 2, func(p *process) { p.pause(); p.loseSession() }},
	{"will lose the reply to a write", 1, func(p *process) { p.session.writesLeft.Store(1 + p.rng.Int32N(3)) }},
	{"deletes /controller", 1, (*process).unseatController},
	{"asks for a reassignment", 3, (*process).reassign},
	{"asks for the preferred leader", 2, (*process).electPreferred},
	{"deletes records", 1, (*process).deleteRecords},
	{"changes min.insync.replicas", 3, (*process).changeMinISR},
	{"deletes the topic", 1, func(p *process) { p.topic.delete() }},
}

// inflict picks a fault and a broker, with a bias towards the leader.
func (w *world) inflict(faults []fault, leader int32) {
	p := w.nodes[w.rng.IntN(len(w.nodes))].process
	if leader >= 0 && w.chance(30) {
		p = w.nodes[leader].process
	}
	if p == nil || p.paused() {
		return
	}
	total := 0
	for _, f := range faults {
		total += f.weight
	}
	pick := w.rng.IntN(total)
	for _, f := range faults {
		if pick -= f.weight; pick < 0 {
			w.note("FAULT: %d %s", p.id, f.name)
			f.inflict(p)
			return
		}
	}
}

func (p *process) pause() { p.pausedUntil = time.Now().Add(p.upTo(longestOutage)) }

func (p *process) kill() { p.crash(nil) }

func (p *process) losePower() {
	rng := rand.New(rand.NewPCG(p.rng.Uint64(), 0))
	p.kill()
	p.disk = p.disk.PowerCut(rng)
	if p.durability == "replication" && p.topic != nil {
		p.topic.damage(p.id)
	}
}

func (p *process) blackOut() {
	for _, n := range p.nodes {
		if n.process != nil {
			n.process.losePower()
		}
	}
}

func (p *process) loseDisk() { p.crash(func(*memfs.FS) *memfs.FS { return memfs.New() }) }

// crash ends the process, and starts another later. The damage is done only if another replica in sync has everything.
func (p *process) crash(damage func(*memfs.FS) *memfs.FS) {
	n, downtime := p.machine, p.upTo(longestOutage)
	p.halt()
	// Half the time, the next process is already waiting when the session times out.
	if n.chance(50) {
		n.after(n.upTo(downtime), nil, fmt.Sprint(n.id, " is missed by the store"), n.endSession)
	}
	n.after(downtime+1, nil, fmt.Sprint(n.id, " starts"), func() {
		if damage != nil && n.topic.canSpare(n) {
			n.note("%d has lost data", n.id)
			n.disk = damage(n.disk)
			n.topic.damage(n.id)
		}
		n.start()
	})
}

// halt ends the process as SIGKILL does.
func (p *process) halt() {
	disk := p.disk.Kill()
	p.exit()
	p.disk = disk
}

func (p *process) shutDown() {
	if p.leaving {
		return
	}
	p.leaving = true
	p.handlers.Replicas.Leave()
	p.ask(&kmsg.ControlledShutdownRequest{Version: 3, BrokerID: p.id, BrokerEpoch: p.broker.Epoch()}, func() {
		p.later(p.latency(), "stops", func() {
			p.exit()
			p.endSession()
			p.after(p.upTo(longestOutage), nil, fmt.Sprint(p.id, " starts"), p.start)
		})
	})
}

// ask sends the controller a request, once, and calls done whatever comes of it.
func (p *process) ask(req kmsg.Request, done func()) {
	p.running.Go(func() {
		ctx, cancel := context.WithTimeout(p.ctx, longestOutage)
		defer cancel()
		_, _ = p.linkToController().Request(ctx, req)
		p.post(fmt.Sprint(p.id, " has asked ", req.Key()), done)
	})
}

func (p *process) loseSession() {
	if p.session.live() {
		p.session.expire(p.upTo(longestOutage))
	}
}

func (p *process) unseatController() {
	if _, err := p.admin.Multi(p.ctx, store.Delete(znode.ControllerPath, store.AnyVersion)); !errors.Is(err, store.ErrNoNode) {
		p.must(err)
	}
}

// changeMinISR reaches each broker when its watch fires, and the controller whenever it reads the setting.
func (p *process) changeMinISR() {
	if !p.topic.deleting {
		p.must(znode.SetConfig(p.ctx, p.admin, znode.TopicEntity(partition.Topic), p.someConfig(3)))
	}
}

func (w *world) someConfig(highestMinISR int) map[string]string {
	config := map[string]string{"min.insync.replicas": strconv.Itoa(1 + w.rng.IntN(highestMinISR))}
	if w.segmentBytes > 0 {
		config["segment.bytes"] = strconv.Itoa(w.segmentBytes)
	}
	w.note("the topic gets %v", config)
	return config
}

func (p *process) reassign() {
	var replicas []int32 // none cancels
	if p.chance(85) {
		replicas = p.someReplicas()
	}
	p.note("to %v", replicas)
	p.ask(reassignment(replicas), func() {})
}

func reassignment(replicas []int32) kmsg.Request {
	return &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: partition.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
	}}}
}

func (p *process) electPreferred() { p.ask(&kmsg.ElectLeadersRequest{Version: 2}, func() {}) }

func (w *world) someReplicas() (ids []int32) {
	for _, id := range w.rng.Perm(brokerCount)[:2+w.rng.IntN(2)] {
		ids = append(ids, int32(id))
	}
	return ids
}
