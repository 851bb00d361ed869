// Command driver runs the steps in ../README.md on one of three Go producers.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

type producerOptions struct {
	Bootstrap       string
	Codec           string
	Acks            int
	Idempotent      bool
	TransactionalID string `json:"transactional_id"`
	MaxInFlight     int    `json:"max_in_flight"`
	LingerMs        int    `json:"linger_ms"`
	TimeoutMs       int    `json:"timeout_ms"`
	Settings        securitySettings
}

func (o producerOptions) lingerDuration() time.Duration {
	return time.Duration(o.LingerMs) * time.Millisecond
}

func (o producerOptions) timeoutDuration() time.Duration {
	return time.Duration(o.TimeoutMs) * time.Millisecond
}

type record struct {
	Topic     string
	Partition int32
	Key       []byte
	Value     []byte
	// setOutcome stores the record's outcome. Any goroutine may call it.
	setOutcome func(offset int64, err error)
}

type step struct {
	Step    string
	Records []record
	producerOptions
}

type producer interface {
	send(records []record) error
	close(ctx context.Context) error
}

type transactionalProducer interface {
	beginTransaction() error
	commitTransaction(ctx context.Context) error
	abortTransaction(ctx context.Context) error
}

var openersByLibrary = map[string]func(producerOptions) (producer, error){
	"franz-go": openFranz,
	"sarama":   openSarama,
	"kafka-go": openKafkaGo,
}

type driver struct {
	openProducer func(producerOptions) (producer, error)
	producer     producer
	timeout      time.Duration
	outcomes     outcomeList
}

func main() {
	if len(os.Args) != 2 || openersByLibrary[os.Args[1]] == nil {
		log.Fatal("usage: driver franz-go|sarama|kafka-go")
	}
	d := driver{openProducer: openersByLibrary[os.Args[1]]}
	stepDecoder, replyEncoder := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var nextStep step
		if err := stepDecoder.Decode(&nextStep); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		reply := map[string]any{}
		if nextStep.Step == "report" {
			reply["outcomes"] = d.outcomes.takeSnapshot()
		} else {
			reply["error"] = newClientError(d.runStep(nextStep))
		}
		if err := replyEncoder.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
}

func (d *driver) runStep(s step) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), d.timeout)
	defer cancel()
	switch s.Step {
	case "open":
		d.outcomes, d.timeout = nil, s.timeoutDuration()
		d.producer, err = d.openProducer(s.producerOptions)
		return err
	case "send":
		for i := range s.Records {
			s.Records[i].setOutcome = d.outcomes.addPending()
		}
		return d.producer.send(s.Records)
	case "flush":
		d.outcomes.waitForAll(ctx)
		return nil
	case "close":
		return d.producer.close(ctx)
	}
	if transactional, ok := d.producer.(transactionalProducer); ok {
		switch s.Step {
		case "begin_transaction":
			return transactional.beginTransaction()
		case "commit_transaction":
			return transactional.commitTransaction(ctx)
		case "abort_transaction":
			return transactional.abortTransaction(ctx)
		}
	}
	return fmt.Errorf("this library does not support the step %q", s.Step)
}

// runWithDeadline applies the deadline of ctx to a library call that takes no context.
func runWithDeadline(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
