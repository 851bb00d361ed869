// The outcome of each record, in the JSON format of the `report` step.

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
)

type clientError struct {
	Code *int   `json:"code"`
	Name string `json:"name"`
	Text string `json:"text"`
}

type outcome struct {
	Offset *int64       `json:"offset"`
	Error  *clientError `json:"error"`
	done   chan struct{}
}

type outcomeList []*outcome

// addPending appends a pending outcome and returns the function that completes it.
func (l *outcomeList) addPending() func(int64, error) {
	entry := &outcome{done: make(chan struct{})}
	*l = append(*l, entry)
	return func(offset int64, err error) {
		if entry.Error = newClientError(err); err == nil {
			entry.Offset = &offset
		}
		close(entry.done)
	}
}

func (l outcomeList) waitForAll(ctx context.Context) {
	for _, entry := range l {
		select {
		case <-entry.done:
		case <-ctx.Done():
			return
		}
	}
}

// takeSnapshot returns the outcomes so far, with nil for each one that is pending.
func (l outcomeList) takeSnapshot() []*outcome {
	snapshot := make([]*outcome, len(l))
	for i, entry := range l {
		select {
		case <-entry.done:
			snapshot[i] = entry
		default:
		}
	}
	return snapshot
}

func newClientError(err error) *clientError {
	if err == nil {
		return nil
	}
	result := &clientError{Name: fmt.Sprintf("%T", err), Text: err.Error()}
	if kafkaErr, ok := errors.AsType[*kerr.Error](err); ok {
		result.Code = new(int(kafkaErr.Code))
	} else if kafkaErr, ok := errors.AsType[sarama.KError](err); ok {
		result.Code = new(int(kafkaErr))
	} else if kafkaErr, ok := errors.AsType[kafka.Error](err); ok {
		result.Code = new(int(kafkaErr))
	}
	return result
}
