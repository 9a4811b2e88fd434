// Package machine makes the controller's decisions. It has no I/O, clock or goroutine, and the same
// inputs always give the same outputs. It is not safe for concurrent use.
//
// A [Machine] mirrors the store for one term. Its driver repeats three steps:
//
//  1. Report what happened: a znode was read, a request arrived, a broker answered.
//  2. Do the [Work] that [Machine.Next] asks for and report the result, until there is none.
//  3. Send what [Machine.Drain] returns, and only now reply to the request.
//
// An event records facts and marks the partitions that they concern. One rule, in election.go, then
// derives each marked partition's leader and ISR from the facts, whichever event it was. There are
// no transitions to get out of order, and the cost of an event follows the partitions it concerns.
//
// Invariants:
//   - Requests are rendered from what has been stored, so no broker learns of a decision that a
//     later controller could not read. Nothing else needs to survive a crash.
//   - A leader is a replica that is trusted to have every committed record (claims.go), or else the one
//     with the longest log (comparison.go). The ISR is never emptied.
//   - Every change that the controller itself makes raises the leader epoch.
//   - A partition's leader epoch is raised before its assignment is changed, because brokers
//     ignore an assignment that comes with an epoch they have seen.
//   - Slices are replaced and never modified, so requests may share them.
package machine
