// Package loglevel lets a running broker's log be made louder or quieter, in the words of Kafka's log4j.
package loglevel

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
)

// Level is a threshold of the log.
type Level struct {
	name   string
	lowest slog.Level
}

// The broker has nothing to say below DEBUG, nor above ERROR.
var levels = []Level{
	{"DEBUG", slog.LevelDebug}, {"INFO", slog.LevelInfo}, {"WARN", slog.LevelWarn}, {"ERROR", slog.LevelError},
	{"TRACE", slog.LevelDebug}, {"FATAL", slog.LevelError + 1},
}

// Names lists what Parse accepts, for a message.
const Names = "TRACE, DEBUG, INFO, WARN, ERROR or FATAL"

// Parse returns the level of that name.
func Parse(name string) (level Level, ok bool) {
	for _, level := range levels {
		if strings.EqualFold(level.name, strings.TrimSpace(name)) {
			return level, true
		}
	}
	return Level{}, false
}

// Dial sets the level of one logger and of all that derive from it. It is safe for concurrent use.
type Dial struct {
	base   slog.Handler
	chosen atomic.Pointer[Level] // nil while base decides
}

// Wrap returns a logger that writes to base, at base's own level until the Dial is set.
func Wrap(base *slog.Logger) (*slog.Logger, *Dial) {
	d := &Dial{base: base.Handler()}
	return slog.New(handler{d.base, d}), d
}

// Set changes the level.
func (d *Dial) Set(level Level) { d.chosen.Store(&level) }

// Name returns the name of the level in effect.
func (d *Dial) Name(ctx context.Context) string {
	if level := d.chosen.Load(); level != nil {
		return level.name
	}
	for _, level := range levels {
		if d.base.Enabled(ctx, level.lowest) {
			return level.name
		}
	}
	return "OFF"
}

type handler struct {
	slog.Handler
	dial *Dial
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	if chosen := h.dial.chosen.Load(); chosen != nil {
		return level >= chosen.lowest
	}
	return h.Handler.Enabled(ctx, level)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.dial}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.dial}
}
