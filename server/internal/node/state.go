package node

// State is where a broker stands in its life. It only moves forward, in the
// order of the constants, and ends where it began.
type State int32

// The states.
const (
	NotRunning State = iota
	Starting
	// RecoveringFromUncleanShutdown is passed through only after a crash.
	RecoveringFromUncleanShutdown
	RunningAsBroker
	PendingControlledShutdown
	BrokerShuttingDown
)

var stateNames = [...]string{
	NotRunning:                    "NotRunning",
	Starting:                      "Starting",
	RecoveringFromUncleanShutdown: "RecoveringFromUncleanShutdown",
	RunningAsBroker:               "RunningAsBroker",
	PendingControlledShutdown:     "PendingControlledShutdown",
	BrokerShuttingDown:            "BrokerShuttingDown",
}

func (s State) String() string { return stateNames[s] }
