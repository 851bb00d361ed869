// The franz-go producer.

package main

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzProducer struct{ client *kgo.Client }

func openFranz(options producerOptions) (producer, error) {
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	acks := map[int]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}
	config := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(options.Bootstrap, ",")...),
		kgo.ProducerBatchCompression(codecs[options.Codec]),
		kgo.RequiredAcks(acks[options.Acks]),
		kgo.ProducerLinger(options.lingerDuration()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	// An idempotent franz-go producer chooses its own in-flight limit.
	if !options.Idempotent {
		config = append(config, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(options.MaxInFlight))
	}
	if options.TransactionalID != "" {
		config = append(config, kgo.TransactionalID(options.TransactionalID))
	}
	credentials := scram.Auth{User: options.Settings.Username, Pass: options.Settings.Password}
	switch options.Settings.Mechanism {
	case "PLAIN":
		config = append(config, kgo.SASL(plain.Auth{User: credentials.User, Pass: credentials.Pass}.AsMechanism()))
	case "SCRAM-SHA-256":
		config = append(config, kgo.SASL(credentials.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		config = append(config, kgo.SASL(credentials.AsSha512Mechanism()))
	}
	tlsConfig, err := options.Settings.buildTLSConfig()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(config, kgo.DialTLSConfig(tlsConfig))...)
	return franzProducer{client}, err
}

func (p franzProducer) send(records []record) error {
	for _, r := range records {
		message := &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value}
		p.client.Produce(context.Background(), message, func(sent *kgo.Record, err error) {
			r.setOutcome(sent.Offset, err)
		})
	}
	return nil
}

func (p franzProducer) beginTransaction() error { return p.client.BeginTransaction() }

func (p franzProducer) commitTransaction(ctx context.Context) error {
	if err := p.client.Flush(ctx); err != nil {
		return err
	}
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}

func (p franzProducer) abortTransaction(ctx context.Context) error {
	if err := p.client.AbortBufferedRecords(ctx); err != nil {
		return err
	}
	return p.client.EndTransaction(ctx, kgo.TryAbort)
}

func (p franzProducer) close(ctx context.Context) error {
	defer p.client.Close()
	return p.client.Flush(ctx)
}
