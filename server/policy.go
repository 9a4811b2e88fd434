package server

import "context"

func (b *Broker) startPolicy(context.Context) error { return nil }
