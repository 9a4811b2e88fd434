package config_test

import (
	"fmt"

	"github.com/millrace-broker/millrace/internal/config"
)

func ExampleLoad() {
	b, warnings, err := config.Load(config.Sources{
		Environ:   []string{"KAFKA_LOG_RETENTION_HOURS=24"},
		Overrides: []string{"num.partitons=3"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(warnings[0])
	fmt.Println(config.LogRetention.Of(b), b.Listeners())

	topic, err := b.Topic(map[string]string{"segment.ms": "60000"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(config.TopicSegment.Of(topic), config.TopicRetention.Of(topic))
	// Output:
	// --override: unknown setting num.partitons is ignored; did you mean num.partitions?
	// 24h0m0s [{PLAINTEXT 127.0.0.1 9092 PLAINTEXT}]
	// 1m0s 24h0m0s
}
