// Package servertest gives a Go test real Kafka brokers of its own, in its process and on free ports of 127.0.0.1.
//
//	cluster := servertest.Start(t, servertest.Brokers(3), servertest.Topic("orders", 6))
//	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
//
// They run the code of package server, with two stand-ins: the metadata is in memory, in place of ZooKeeper, and the
// logs, in a temporary directory, are not synced. All is stopped and removed when the test ends.
//
// Whatever goes wrong fails the test, so call this package from the test's goroutine. Each call returns once its effect
// is known to every running broker, and so needs no sleep after it. The brokers' warnings go to the test's output.
package servertest
