package memorystore

import (
	"strings"

	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

// SystemMessage makes a system message. Appending it replaces the conversation's present one,
// unless the request sets KeepSystemMessages.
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
	call := &pb.ToolCall{Id: validUTF8(id), Name: validUTF8(name), Arguments: validUTF8(arguments)}
	return message(pb.Role_ROLE_ASSISTANT, &pb.Part{Kind: &pb.Part_ToolCall{ToolCall: call}})
}

// ToolResultMessage makes a tool's answer to the call with this id.
func ToolResultMessage(callID, name, text string) *pb.ChatMessage {
	result := &pb.ToolResult{CallId: validUTF8(callID), Name: validUTF8(name), Parts: []*pb.Part{textPart(text)}}
	return message(pb.Role_ROLE_TOOL, &pb.Part{Kind: &pb.Part_ToolResult{ToolResult: result}})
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
	return &pb.Part{Kind: &pb.Part_Text{Text: validUTF8(text)}}
}

// validUTF8 replaces invalid UTF-8, which protobuf refuses to send, by U+FFFD. Text gets that way
// when it is cut in the middle of a character.
func validUTF8(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}
