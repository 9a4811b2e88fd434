package harness

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// CreateTopic creates a topic through this broker and waits until it is served.
func (b *Broker) CreateTopic(topic string, partitions int32, factor int16, settings Settings) {
	b.tb.Helper()
	configs := make(map[string]*string)
	for key, value := range settings {
		configs[key] = &value
	}
	client := b.Client()
	defer client.Close()
	_, err := kadm.NewClient(client).CreateTopic(b.tb.Context(), partitions, factor, configs, topic)
	Check(b.tb, err)
	b.AwaitTopics(topic)
}

// AwaitTopics waits until every partition of topics has a leader that answers.
// A broker that has just started is ready before its partitions are.
func (b *Broker) AwaitTopics(topics ...string) {
	b.tb.Helper()
	b.await("to serve its topics", func() error {
		client := b.Client() // a new one has no cached metadata
		defer client.Close()
		ctx, cancel := context.WithTimeout(b.tb.Context(), 5*time.Second)
		defer cancel()
		offsets, err := kadm.NewClient(client).ListEndOffsets(ctx, topics...)
		if err == nil && len(offsets) < len(topics) {
			err = errors.New("not all of them exist")
		}
		return errors.Join(err, offsets.Error())
	})
}
