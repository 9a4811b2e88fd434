package network

import "time"

// Opened returns when the connection was accepted.
func (c *Conn) Opened() time.Time { return c.opened }
