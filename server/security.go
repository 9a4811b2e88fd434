package server

import "context"

func (b *Broker) startSecurity(context.Context) error { return nil }

func (b *Broker) serveSessions() { b.sockets.Serve(b.handlers.Open) }
