package znode

import (
	"context"
	"fmt"

	"github.com/millrace-broker/millrace/internal/store"
)

type logDirEventJSON struct {
	Version int    `json:"version"`
	Broker  *int32 `json:"broker"`
	Event   int    `json:"event"`
}

// ReportLogDirFailure tells the controller that a broker has lost a log directory.
func ReportLogDirFailure(ctx context.Context, s store.Store, broker int32) error {
	data := encodeJSON(logDirEventJSON{Version: 1, Broker: &broker, Event: 1})
	if _, err := s.Multi(ctx, LogDirEvents.Append(data)); err != nil {
		return fmt.Errorf("report a failed log directory: %w", err)
	}
	return nil
}

// DecodeLogDirEvent returns the broker that a notification in [LogDirEvents] comes from.
func DecodeLogDirEvent(data []byte) (broker int32, err error) {
	contents, err := decodeJSON[logDirEventJSON](data)
	if err != nil {
		return 0, err
	}
	if contents.Broker == nil {
		return 0, malformed("the event names no broker")
	}
	return *contents.Broker, nil
}
