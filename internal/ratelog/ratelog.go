// Package ratelog logs what peers can cause at will, without letting them
// flood the log.
package ratelog

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	burst    = 5
	interval = 10 * time.Second
)

// Logger limits each message on its own, so that a flood of one cause hides no
// other. It is safe for concurrent use.
type Logger struct {
	log *slog.Logger

	mu       sync.Mutex // guards messages
	messages map[string]*allowance
}

type allowance struct {
	limiter    *rate.Limiter
	suppressed int
}

// New returns a Logger that writes to log.
func New(log *slog.Logger) *Logger {
	return &Logger{log: log, messages: map[string]*allowance{}}
}

// Warn logs as slog does, unless message was logged too often of late. The
// next line that passes says how many were left out. Messages must come from a
// fixed set: whatever a peer chose goes in args.
func (l *Logger) Warn(message string, args ...any) {
	suppressed, allowed := l.admit(message)
	if !allowed {
		return
	}
	if suppressed > 0 {
		args = append(args, "suppressed", suppressed)
	}
	l.log.Warn(message, args...)
}

func (l *Logger) admit(message string) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.messages[message]
	if a == nil {
		a = &allowance{limiter: rate.NewLimiter(rate.Every(interval), burst)}
		l.messages[message] = a
	}
	if !a.limiter.Allow() {
		a.suppressed++
		return 0, false
	}
	suppressed, a.suppressed = a.suppressed, 0
	return suppressed, true
}
