// The driver puts the same load on MemoryStore or on agent-memory-server. It reads a job as JSON
// from stdin and writes a report to stdout. A call that fails or answers wrongly ends it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	windowSize  = 20
	maxCalls    = 1_000_000
	callTimeout = time.Minute
)

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A store's create, append and count return how many messages the conversation then holds.
type store interface {
	create(ctx context.Context, id string, messages []message) (int, error)
	append(ctx context.Context, id string, messages []message) (int, error)
	count(ctx context.Context, id string) (int, error)
	window(ctx context.Context, id string) ([]message, error)
}

type job struct {
	Server, Address string
	// "append" or "window" for Seconds; "fill" or "count" once for each conversation.
	Scenario string
	Seconds  float64
	Callers  int
	// The conversations are Prefix-0 and so on. Each begins as Turn, repeated to Length messages.
	Prefix                string
	Conversations, Length int
	Turn                  []message
}

type report struct {
	Elapsed   time.Duration   `json:"nanoseconds"`
	Latencies []time.Duration `json:"latencies"`
	// The conversations' lengths, added up, as the server last gave them.
	Messages int `json:"messages"`
}

func main() {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		log.Fatal(err)
	}
	connect := map[string]func(job) store{"MemoryStore": newMemoryStore, "peer": newPeer}[j.Server]
	if err := json.NewEncoder(os.Stdout).Encode(j.run(connect(j))); err != nil {
		log.Fatal(err)
	}
}

func (j job) run(s store) (r report) {
	lengths := slices.Repeat([]int{j.Length}, j.Conversations)
	latencies := make([][]time.Duration, j.Callers)
	isTimed := j.Scenario == "append" || j.Scenario == "window"
	start := time.Now()
	var callers sync.WaitGroup
	for caller := range j.Callers {
		callers.Go(func() {
			// No two callers share a conversation: the peer's read and write would lose an update.
			for number := caller; len(latencies[caller]) < maxCalls/j.Callers; {
				before := time.Now()
				lengths[number] = j.call(s, number, lengths[number])
				latencies[caller] = append(latencies[caller], time.Since(before))
				if number += j.Callers; number >= j.Conversations {
					number = caller
				}
				if isTimed && time.Since(start).Seconds() > j.Seconds || !isTimed && number == caller {
					return
				}
			}
		})
	}
	callers.Wait()
	r.Elapsed, r.Latencies = time.Since(start), slices.Concat(latencies...)
	for _, length := range lengths {
		r.Messages += length
	}
	return r
}

// call makes and checks one call on a conversation of that length, and returns its new length.
func (j job) call(s store, number, length int) int {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	id := fmt.Sprint(j.Prefix, "-", number)
	var found int
	var err error
	switch j.Scenario {
	case "fill":
		found, err = s.create(ctx, id, j.turns(length))
	case "append":
		found, err = s.append(ctx, id, j.Turn)
		length += len(j.Turn)
	case "count":
		found, err = s.count(ctx, id)
		length = found
	case "window":
		var window []message
		if window, err = s.window(ctx, id); err == nil && !slices.Equal(window, j.turns(windowSize)) {
			err = fmt.Errorf("its %d messages are not the newest %d", len(window), windowSize)
		}
		found = length
	}
	if err == nil && found != length {
		err = fmt.Errorf("it holds %d messages, not %d", found, length)
	}
	if err != nil {
		log.Fatalf("%s: %s of %s: %v", j.Server, j.Scenario, id, err)
	}
	return length
}

func (j job) turns(messages int) []message {
	return slices.Repeat(j.Turn, messages/len(j.Turn))
}
