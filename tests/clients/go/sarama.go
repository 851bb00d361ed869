// The sarama producer.

package main

import (
	"context"
	"strings"
	"sync"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

type saramaProducer struct {
	async         sarama.AsyncProducer
	resultReaders sync.WaitGroup
}

func openSarama(options producerOptions) (producer, error) {
	config, err := buildSaramaConfig(options)
	if err != nil {
		return nil, err
	}
	async, err := sarama.NewAsyncProducer(strings.Split(options.Bootstrap, ","), config)
	if err != nil {
		return nil, err
	}
	p := &saramaProducer{async: async}
	p.resultReaders.Go(func() {
		for message := range async.Successes() {
			message.Metadata.(record).setOutcome(message.Offset, nil)
		}
	})
	p.resultReaders.Go(func() {
		for producerErr := range async.Errors() {
			producerErr.Msg.Metadata.(record).setOutcome(0, producerErr.Err)
		}
	})
	return p, nil
}

func buildSaramaConfig(options producerOptions) (config *sarama.Config, err error) {
	config = sarama.NewConfig()
	config.Producer.RequiredAcks = sarama.RequiredAcks(options.Acks)
	config.Producer.Idempotent = options.Idempotent
	config.Producer.Transaction.ID = options.TransactionalID
	config.Producer.Flush.Frequency = options.lingerDuration()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	config.Net.MaxOpenRequests = options.MaxInFlight
	if options.Idempotent {
		config.Net.MaxOpenRequests = 1 // sarama rejects any other in-flight limit
	}
	if settings := options.Settings; settings.Mechanism != "" {
		sasl := &config.Net.SASL
		sasl.Enable, sasl.User, sasl.Password = true, settings.Username, settings.Password
		sasl.Mechanism = sarama.SASLMechanism(settings.Mechanism)
		hashes := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hashes[settings.Mechanism]} }
	}
	if config.Net.TLS.Config, err = options.Settings.buildTLSConfig(); err != nil {
		return nil, err
	}
	config.Net.TLS.Enable = config.Net.TLS.Config != nil
	return config, config.Producer.Compression.UnmarshalText([]byte(options.Codec))
}

// scramClient implements the SCRAM exchange, which sarama leaves to its caller.
type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

func (c *scramClient) Begin(username, password, authorizationID string) error {
	client, err := c.hash.NewClient(username, password, authorizationID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func (p *saramaProducer) send(records []record) error {
	for _, r := range records {
		p.async.Input() <- &sarama.ProducerMessage{
			Topic:     r.Topic,
			Partition: r.Partition,
			Key:       sarama.ByteEncoder(r.Key),
			Value:     sarama.ByteEncoder(r.Value),
			Metadata:  r,
		}
	}
	return nil
}

func (p *saramaProducer) beginTransaction() error { return p.async.BeginTxn() }

func (p *saramaProducer) commitTransaction(ctx context.Context) error {
	return runWithDeadline(ctx, p.async.CommitTxn)
}

func (p *saramaProducer) abortTransaction(ctx context.Context) error {
	return runWithDeadline(ctx, p.async.AbortTxn)
}

func (p *saramaProducer) close(ctx context.Context) error {
	p.async.AsyncClose()
	return runWithDeadline(ctx, func() error {
		p.resultReaders.Wait()
		return nil
	})
}
