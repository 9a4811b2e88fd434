package web

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An address may fail to log in failureBurst times at once, and then once in each failureInterval.
	failureBurst    = 10
	failureInterval = time.Second
	maxAddresses    = 4096
)

// failures slows down the guessing of passwords. The zero value is ready, and safe for concurrent use.
type failures struct {
	mu        sync.Mutex // guards byAddress
	byAddress map[netip.Addr]*rate.Limiter
}

func (f *failures) tooMany(from netip.Addr, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	allowance := f.byAddress[from]
	return allowance != nil && allowance.TokensAt(now) < 1
}

func (f *failures) add(from netip.Addr, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byAddress[from] == nil {
		f.makeRoomLocked(now)
		f.byAddress[from] = rate.NewLimiter(rate.Every(failureInterval), failureBurst)
	}
	f.byAddress[from].ReserveN(now, 1) // guesses that were under way together run into debt
}

// makeRoomLocked forgets the addresses that have their whole allowance again, or all if that is not enough.
func (f *failures) makeRoomLocked(now time.Time) {
	if len(f.byAddress) >= maxAddresses {
		maps.DeleteFunc(f.byAddress, func(_ netip.Addr, l *rate.Limiter) bool { return l.TokensAt(now) >= failureBurst })
	}
	if f.byAddress == nil || len(f.byAddress) >= maxAddresses {
		f.byAddress = map[netip.Addr]*rate.Limiter{}
	}
}
