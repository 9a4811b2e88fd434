package delivery

import (
	"time"

	"github.com/millrace-broker/millrace/internal/sched"
	"github.com/millrace-broker/millrace/server/internal/coordinator/share"
)

// leasePatience is how long one fetch waits for coordinators before it goes on to other partitions.
// Without that wait a slow member would always find a quiet partition's lease run out, and pass it over.
const leasePatience = 100 * time.Millisecond

// lease is the right to deliver from a copy of the state, which an administrator may replace, or a later leader take over.
// Each write renews it, and so does a roll call with a summary that still shows this leader. See [share.Lease].
type lease struct {
	leaseEnd time.Duration
	// renewal is closed when the latest request for a summary is answered. It is nil once another may be sent.
	renewal chan struct{}
}

// leased reports whether records may be handed out. If not, the line is called once that may have changed.
func (p *partition) leased(patience *time.Duration) (bool, error) {
	p.mu.Lock()
	now := p.s.now()
	p.used = now
	if !p.usableLocked() || now < p.leaseEnd {
		defer p.mu.Unlock()
		return p.usableLocked(), p.dropped
	}
	ask := p.renewal == nil
	if ask {
		p.renewal = make(chan struct{})
	}
	renewal := p.renewal
	p.mu.Unlock()
	if ask {
		go p.renew(now, renewal)
	}
	if *patience > 0 && !sched.IsClosed(renewal) {
		select {
		case <-renewal:
		case <-time.After(*patience):
		}
		*patience -= p.s.now() - now
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usableLocked() && p.s.now() < p.leaseEnd, p.dropped
}

// renew asks the followers first, since a broker that is cut off may be its own share coordinator, and deposed as both.
func (p *partition) renew(asked time.Duration, renewal chan struct{}) {
	if p.s.opts.Replicas.NewRollCall(share.Lease).Hear(p.ctx, p.replica, p.epoch) != nil {
		close(renewal)
		time.AfterFunc(retryPause, p.endRenewal)
		return
	}
	p.s.opts.States.Send(p.ctx, p.request(share.Summarize, 0), func(result share.Result) {
		defer close(renewal)
		p.renewed(asked, result)
	})
}

func (p *partition) renewed(asked time.Duration, result share.Result) {
	if mayPass(result.Err) {
		time.AfterFunc(retryPause, p.endRenewal)
		return
	}
	p.mu.Lock()
	if result.Err != nil || result.StateEpoch != p.stateEpoch || result.LeaderEpoch != p.epoch {
		p.dropAndUnlock(errReload)
		return
	}
	p.leaseEnd = max(p.leaseEnd, asked+share.Lease)
	p.mu.Unlock()
	p.endRenewal()
}

func (p *partition) endRenewal() {
	p.mu.Lock()
	p.renewal = nil
	p.mu.Unlock()
	p.line.callFirst()
}
