// Ceiling runs the bare server that "make bench" sets beside the brokers.
package main

import (
	"flag"
	"log"

	"github.com/millrace-broker/millrace/bench/internal/ceiling"
)

func main() {
	var o ceiling.Options
	flag.StringVar(&o.Address, "listen", "127.0.0.1:9092", "the address to listen on")
	flag.StringVar(&o.Dir, "dir", ".", "an empty directory for the logs")
	flag.IntVar(&o.Partitions, "partitions", 2, "how many partitions the topic has")
	flag.IntVar(&o.Capacity, "bytes", 2<<30, "how much all of them can hold")
	flag.BoolVar(&o.Sync, "sync", false, "acknowledge only what is on disk")
	flag.Parse()
	listening, err := ceiling.Start(o)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", listening)
	select {}
}
