// Package znode gives types to the nodes that Kafka 3.9 keeps in ZooKeeper: their paths, their
// contents byte for byte as a Java broker reads them, and the operations that brokers perform on
// them through a [store.Store].
//
// Encoders write the version that Kafka 3.9 writes. Decoders also read the older versions, never
// panic, and report unusable contents with an error that matches [ErrMalformed].
//
// The package keeps no state, so everything is safe for concurrent use. Nodes that belong together
// are written in one transaction, so a crash leaves all of them or none. When the store cannot tell
// whether a write was applied, the operation reads the node back and answers truthfully.
package znode
