package memorystore

import (
	"strings"

	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

// SystemMessage makes a system message. Appending it replaces the conversation's present one.
func SystemMessage(text string) *pb.ChatMessage {
	return message(pb.Role_ROLE_SYSTEM, textPart(text))
}

// UserMessage makes a person's text message.
func UserMessage(text string) *pb.ChatMessage {
	return message(pb.Role_ROLE_USER, textPart(text))
}

// AssistantMessage makes a model's text message.
func AssistantMessage(text string) *pb.ChatMessage {
	return message(pb.Role_ROLE_ASSISTANT, textPart(text))
}

// ToolCallMessage makes a model's request to run a tool.
func ToolCallMessage(id, name, arguments string) *pb.ChatMessage {
	call := &pb.ToolCall{Id: id, Name: name, Arguments: arguments}
	return message(pb.Role_ROLE_ASSISTANT, &pb.Part{Kind: &pb.Part_ToolCall{ToolCall: call}})
}

// ToolResultMessage makes a tool's answer to the call with this id.
func ToolResultMessage(callID, name, text string) *pb.ChatMessage {
	result := &pb.ToolResult{CallId: callID, Name: name, Parts: []*pb.Part{textPart(text)}}
	return message(pb.Role_ROLE_TOOL, &pb.Part{Kind: &pb.Part_ToolResult{ToolResult: result}})
}

// NativeMessage wraps one message as a provider wrote it, and the server fills in role and parts.
// The format is "openai.chat", "openai.responses", "anthropic" or "gemini".
func NativeMessage(format, json string) *pb.ChatMessage {
	return &pb.ChatMessage{Native: &pb.Native{Format: format, Json: json}}
}

// Text joins a message's text parts.
func Text(message *pb.ChatMessage) string {
	var text strings.Builder
	for _, part := range message.GetParts() {
		text.WriteString(part.GetText())
	}
	return text.String()
}

func message(role pb.Role, part *pb.Part) *pb.ChatMessage {
	return &pb.ChatMessage{Role: role, Parts: []*pb.Part{part}}
}

func textPart(text string) *pb.Part {
	return &pb.Part{Kind: &pb.Part_Text{Text: text}}
}
