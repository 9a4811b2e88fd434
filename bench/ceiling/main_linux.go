// Ceiling runs the bare server that "make bench" sets beside the brokers.
package main

import (
	"flag"
	"log"

	"github.com/millrace-broker/millrace/bench/internal/ceiling"
)

func main() {
	address := flag.String("listen", "127.0.0.1:9092", "the address to listen on")
	dir := flag.String("dir", ".", "an empty directory for the logs")
	partitions := flag.Int("partitions", 2, "how many partitions the topic has")
	capacity := flag.Int("bytes", 2<<30, "how much all of them can hold")
	flag.Parse()
	listening, err := ceiling.Start(*address, *dir, *partitions, *capacity)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", listening)
	select {}
}
