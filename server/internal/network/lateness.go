package network

import "time"

// Opened returns when the connection was accepted.
func (c *Conn) Opened() time.Time { return c.opened }

// PeerHungUp reports whether the peer has closed its end, though requests of its may still be unread.
func (c *Conn) PeerHungUp() bool { return peerHungUp(c.raw) }
