// Package node wires the parts of a broker together. It owns the order in which they start and stop, the broker's
// registration from one session of the store to the next, and the registry that keeps the parts in step with the store.
//
// It may import every other part. Its tests run whole brokers, alone and in clusters.
package node
