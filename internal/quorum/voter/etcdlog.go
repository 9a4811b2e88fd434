package voter

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// etcdLog passes etcd's warnings and errors on as debug lines: they come by the hundred while a voter is away, and
// speak of etcd's flags. The voter logs what an operator needs. Of their fields only the error is kept, as others hold stored values.
type etcdLog struct {
	zapcore.LevelEnabler
	log *slog.Logger
}

// newEtcdLog calls halt for a fault with which etcd would end the process, so that the broker can close its logs first.
func newEtcdLog(log *slog.Logger, halt func(error)) *zap.Logger {
	return zap.New(etcdLog{zapcore.WarnLevel, log}, zap.WithFatalHook(parker(halt)), zap.WithPanicHook(parker(halt)))
}

func (l etcdLog) With([]zapcore.Field) zapcore.Core { return l }
func (l etcdLog) Sync() error                       { return nil }

func (l etcdLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if l.Enabled(entry.Level) {
		return checked.AddCore(entry, l)
	}
	return checked
}

func (l etcdLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	l.log.Debug("etcd warns", "error", entryError(entry, fields))
	return nil
}

func entryError(entry zapcore.Entry, fields []zapcore.Field) error {
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			return fmt.Errorf("%s: %w", entry.Message, cause)
		}
	}
	return errors.New(strings.TrimSpace(entry.Message))
}

type parker func(error)

// OnWrite never returns, as etcd's code takes for granted.
func (halt parker) OnWrite(checked *zapcore.CheckedEntry, fields []zapcore.Field) {
	halt(entryError(checked.Entry, fields))
	select {}
}
