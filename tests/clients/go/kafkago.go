// The kafka-go producer. It has neither idempotence nor transactions.

package main

import (
	"context"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

type kafkaGoProducer struct {
	writer    *kafka.Writer
	transport *kafka.Transport
}

func openKafkaGo(options producerOptions) (_ producer, err error) {
	transport := &kafka.Transport{}
	switch settings := options.Settings; settings.Mechanism {
	case "PLAIN":
		transport.SASL = plain.Mechanism{Username: settings.Username, Password: settings.Password}
	case "SCRAM-SHA-256":
		transport.SASL, err = scram.Mechanism(scram.SHA256, settings.Username, settings.Password)
	case "SCRAM-SHA-512":
		transport.SASL, err = scram.Mechanism(scram.SHA512, settings.Username, settings.Password)
	}
	if err != nil {
		return nil, err
	}
	if transport.TLS, err = options.Settings.buildTLSConfig(); err != nil {
		return nil, err
	}
	writer := &kafka.Writer{
		Addr:         kafka.TCP(strings.Split(options.Bootstrap, ",")...),
		Transport:    transport,
		RequiredAcks: kafka.RequiredAcks(options.Acks),
		BatchTimeout: max(options.lingerDuration(), time.Millisecond), // zero would mean one second
		Async:        true,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int {
			return int(message.WriterData.(record).Partition)
		}),
		Completion: func(messages []kafka.Message, err error) {
			for _, message := range messages {
				message.WriterData.(record).setOutcome(message.Offset, err)
			}
		},
	}
	return kafkaGoProducer{writer, transport}, writer.Compression.UnmarshalText([]byte(options.Codec))
}

func (p kafkaGoProducer) send(records []record) error {
	messages := make([]kafka.Message, len(records))
	for i, r := range records {
		messages[i] = kafka.Message{Topic: r.Topic, Key: r.Key, Value: r.Value, WriterData: r}
	}
	// An asynchronous write fails only before it has queued anything.
	if err := p.writer.WriteMessages(context.Background(), messages...); err != nil {
		for _, r := range records {
			r.setOutcome(0, err)
		}
	}
	return nil
}

func (p kafkaGoProducer) close(ctx context.Context) error {
	defer p.transport.CloseIdleConnections()
	return runWithDeadline(ctx, p.writer.Close)
}
