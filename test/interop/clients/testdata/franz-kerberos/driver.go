// Command driver logs in with franz-go's own Kerberos module, and takes the commands produce and consume of
// story_test.go. Its arguments are the broker's address, a krb5.conf, a keytab and a user.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
)

func main() {
	realm := must(config.Load(os.Args[2]))
	user := client.NewWithKeytab(os.Args[4], realm.LibDefaults.DefaultRealm, must(keytab.Load(os.Args[3])), realm)
	login := kerberos.Auth{Client: user, Service: "kafka"}.AsMechanism()
	options := []kgo.Opt{kgo.SeedBrokers(os.Args[1]), kgo.SASL(login), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println(".") {
		switch words := strings.Split(lines.Text(), "\t"); words[0] {
		case "produce":
			produce(options, words[1], words[3:])
		case "consume":
			consume(options, words[1], words[2], must(strconv.Atoi(words[3])))
		default:
			log.Fatalf("unknown command %q", words[0])
		}
	}
}

func produce(options []kgo.Opt, topic string, records []string) {
	producer := must(kgo.NewClient(options...))
	defer producer.Close()
	for _, text := range records {
		fields := strings.Split(text, ",")
		record := kgo.KeyStringRecord(fields[1], fields[2])
		record.Topic, record.Partition = topic, int32(must(strconv.Atoi(fields[0])))
		record.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte(fields[3])}}
		sent := must(producer.ProduceSync(context.Background(), record).First())
		fmt.Println(sent.Partition, sent.Offset)
	}
}

func consume(options []kgo.Opt, topic, group string, count int) {
	consumer := must(kgo.NewClient(append(options, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))...))
	defer consumer.Close()
	for count > 0 {
		fetches := consumer.PollFetches(context.Background())
		for _, r := range must(fetches.Records(), fetches.Err()) {
			fmt.Printf("%d %d,%s,%s,%s\n", r.Offset, r.Partition, r.Key, r.Value, r.Headers[0].Value)
			count--
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
