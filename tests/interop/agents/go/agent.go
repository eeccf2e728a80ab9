// The Go agent. ../__init__.py describes its commands.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	memorystore "github.com/memorystore/memorystore/clients/go"
	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

type agent struct {
	store *memorystore.Client
	id    string
}

func main() {
	a := agent{store: must(memorystore.NewClient()), id: os.Args[2]}
	defer a.store.Close()
	map[string]func(){"write": a.write, "check": a.check, "count": a.count, "turn": a.turn}[os.Args[1]]()
}

func (a agent) write() {
	a.append(samples()...)
}

func (a agent) check() {
	found, expected := append([]*pb.ChatMessage{a.window().SystemMessage}, a.after(0)...), samples()
	for index := range max(len(found), len(expected)) {
		if index >= min(len(found), len(expected)) || !proto.Equal(found[index], expected[index]) {
			log.Fatalf("message %d differs", index)
		}
	}
	if len(a.after(math.MaxInt64)) > 0 {
		log.Fatal("a message follows the highest sequence")
	}
}

func (a agent) count() {
	for number := 0; ; number++ {
		response := a.append(memorystore.UserMessage(fmt.Sprint("go ", number)))
		fmt.Println(response.Sequences[0])
		if response.Conversation.Title == "stop" {
			return
		}
	}
}

// turn runs the tool calls that have no result yet.
func (a agent) turn() {
	window := a.window()
	for _, message := range window.Messages {
		for _, part := range message.Parts {
			if call := part.GetToolCall(); call != nil && slices.Contains(window.PendingToolCallIds, call.Id) {
				result := memorystore.ToolResultMessage(call.Id, call.Name, weather(call.Arguments))
				result.Name = "go"
				a.append(result)
			}
		}
	}
}

func weather(arguments string) string {
	var query struct{ City string }
	if err := json.Unmarshal([]byte(arguments), &query); err != nil {
		log.Fatal(err)
	}
	celsius := map[string]int{"Oslo": -3, "Cairo": 28}[query.City]
	return string(must(json.Marshal(map[string]any{"city": query.City, "celsius": celsius})))
}

func (a agent) append(messages ...*pb.ChatMessage) *pb.AppendMessagesResponse {
	request := &pb.AppendMessagesRequest{ConversationId: a.id, Messages: messages}
	return must(a.store.AppendMessages(context.Background(), request))
}

func (a agent) window() *pb.ContextWindow {
	return must(a.store.GetWindow(context.Background(), &pb.GetWindowRequest{ConversationId: a.id})).Window
}

func (a agent) after(sequence int64) (messages []*pb.ChatMessage) {
	request := &pb.ListMessagesRequest{ConversationId: a.id, AfterSequence: sequence}
	for message, err := range a.store.Messages(context.Background(), request) {
		messages = append(messages, must(message, err))
	}
	return messages
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
