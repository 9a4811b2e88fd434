// Package network is the socket server: listeners, connection limits, framing,
// the memory pool and the response writer. It knows that requests are frames
// that begin with a key and a version, and nothing else of the protocol.
//
// A connection has one goroutine, which works in turns: it reads once, hands
// every whole frame to its Session, and writes the replies together. Replies
// that must wait are parked (see Conn.Park); a second goroutine then sends
// them, in order, while the first goes on reading.
//
// An idle connection holds no request buffer, and the size that a frame claims
// reserves nothing until much of it has arrived. Four limits bound the memory
// of all connections: for frames (pool), for handling them (allowance), and for
// replies that are not ready or not read (a backlog each).
package network
