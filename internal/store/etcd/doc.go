// Package etcd is the metadata store of a cluster without ZooKeeper: a tree of znodes in the quorum's etcd.
//
// A node is one key, and its children are a range. A session is a lease, with a key of its own that every commit
// requires. A transaction reads what it touches at one revision, is worked out here, and commits if none of that has
// changed since; otherwise it starts again.
//
// Only the command may link this package, as etcd registers handlers and metrics globally.
package etcd
