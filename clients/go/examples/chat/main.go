// Chat stores a turn and prints the window, in the form that OpenAI's Chat Completions API takes.
// It calls the server at MEMORYSTORE_ADDRESS, or at 127.0.0.1:50051.
package main

import (
	"context"
	"fmt"
	"log"

	memorystore "github.com/memorystore/memorystore/clients/go"
	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

func main() {
	client, err := memorystore.NewClient()
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	res, err := client.AppendMessages(context.Background(), &pb.AppendMessagesRequest{
		ConversationId: "go-example",
		Owner:          "alice",
		// Without this, only the last system message of a history would be stored.
		KeepSystemMessages: true,
		Messages: []*pb.ChatMessage{
			memorystore.SystemMessage("You are a travel assistant."),
			memorystore.SystemMessage("Give temperatures in Celsius."),
			memorystore.UserMessage("What is the weather in Oslo?"),
			memorystore.ToolCallMessage("call_1", "weather", `{"city":"Oslo"}`),
			memorystore.ToolResultMessage("call_1", "weather", "12 C and clear"),
			memorystore.AssistantMessage("It is 12 C and clear."),
		},
		WindowOptions: &pb.WindowOptions{MaxTurns: new(int32(10)), Format: "openai.chat"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Window.RenderedJson)
}
