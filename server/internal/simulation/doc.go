// Package simulation holds tests only. They run brokers in one process, each started and stopped by
// package node as a real one is. The clock, the network, the disks and the store's sessions are
// simulated, and a seed decides all they do.
//
// Whatever leaves a broker, be it a request, a reply or the firing of a watch, becomes an event.
// The simulation carries out one event, waits until every goroutine is blocked, checks the
// invariants, and only then draws the fates of the new events, in the order of their names. So the
// Go scheduler has no say, and a seed replays:
//
//	go test ./server/internal/simulation -run TestSeeds -seed 17 -seeds 1 -events
//
// A broker holds one partition at a time, as it batches several in an order that no seed fixes.
package simulation
