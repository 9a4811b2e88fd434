package settings

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
)

// Level is a threshold of the log, under its name in Kafka's log4j.
type Level struct {
	name   string
	lowest slog.Level
}

// The broker has nothing to say below DEBUG, nor above ERROR.
var levels = []Level{
	{"DEBUG", slog.LevelDebug}, {"INFO", slog.LevelInfo}, {"WARN", slog.LevelWarn}, {"ERROR", slog.LevelError},
	{"TRACE", slog.LevelDebug}, {"FATAL", slog.LevelError + 1},
}

// LevelNames lists what ParseLevel accepts, for a message.
const LevelNames = "TRACE, DEBUG, INFO, WARN, ERROR or FATAL"

// ParseLevel returns the level of that name.
func ParseLevel(name string) (level Level, ok bool) {
	for _, level := range levels {
		if strings.EqualFold(level.name, strings.TrimSpace(name)) {
			return level, true
		}
	}
	return Level{}, false
}

// LogLevel sets the level of one logger and of all that derive from it. It is safe for concurrent use.
type LogLevel struct {
	base   slog.Handler
	chosen atomic.Pointer[Level] // nil while base decides
}

// NewLogLevel returns a logger that writes to base, at base's own level until the LogLevel is set.
func NewLogLevel(base *slog.Logger) (*slog.Logger, *LogLevel) {
	l := &LogLevel{base: base.Handler()}
	return slog.New(handler{l.base, l}), l
}

// Set changes the level.
func (l *LogLevel) Set(level Level) { l.chosen.Store(&level) }

// Name returns the name of the level in effect.
func (l *LogLevel) Name(ctx context.Context) string {
	if level := l.chosen.Load(); level != nil {
		return level.name
	}
	for _, level := range levels {
		if l.base.Enabled(ctx, level.lowest) {
			return level.name
		}
	}
	return "OFF"
}

type handler struct {
	slog.Handler
	level *LogLevel
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	if chosen := h.level.chosen.Load(); chosen != nil {
		return level >= chosen.lowest
	}
	return h.Handler.Enabled(ctx, level)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.level}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.level}
}
