package main

import (
	"math"

	"google.golang.org/protobuf/types/known/timestamppb"

	memorystore "github.com/memorystore/memorystore/clients/go"
	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

const (
	sampleText = "\ufeffnul \x00 emoji 👩🏽\u200d🚀 accents \u00e9 e\u0301 scripts 漢字 שלום breaks \r\n\u2028"
	sampleJSON = `{"odd":  9007199254740993, "max": 18446744073709551615, "nul": "\u0000"}`
)

// samples returns the messages that every language builds: the system message, then the log.
func samples() []*pb.ChatMessage {
	photo := make([]byte, 5_000_000)
	for index := range photo {
		photo[index] = byte(index % 257)
	}
	reasoning := &pb.Reasoning{Text: sampleText, Signature: "c2ln", Provider: "anthropic"}
	call := &pb.ToolCall{Id: "call-1", Name: "look_up", Arguments: sampleJSON, Signature: "Y2FsbA=="}
	result := &pb.ToolResult{CallId: "call-1", Name: "look_up", IsError: true, Parts: []*pb.Part{
		text(sampleText),
		media(&pb.Media{MimeType: "image/png", Source: &pb.Media_Data{}}),
	}}
	messages := []*pb.ChatMessage{
		memorystore.SystemMessage(sampleText),
		{Role: pb.Role_ROLE_DEVELOPER, Parts: []*pb.Part{text("")}},
		{
			Role:       pb.Role_ROLE_USER,
			Parts:      []*pb.Part{text(sampleText)},
			Id:         sampleText,
			Name:       sampleText,
			Metadata:   map[string]string{sampleText: sampleText, "empty": ""},
			TokenCount: new(int32(math.MaxInt32)),
		},
		{Role: pb.Role_ROLE_USER, Parts: []*pb.Part{
			media(&pb.Media{MimeType: "image/png", Name: sampleText, Source: &pb.Media_Data{Data: photo}}),
			media(&pb.Media{MimeType: "audio/wav", Source: &pb.Media_Uri{Uri: "https://example.com/a.wav"}}),
			media(&pb.Media{MimeType: "application/pdf", Source: &pb.Media_FileId{FileId: "file-1"}}),
		}},
		{Role: pb.Role_ROLE_ASSISTANT, Parts: []*pb.Part{
			{Kind: &pb.Part_Reasoning{Reasoning: reasoning}},
			{Kind: &pb.Part_ToolCall{ToolCall: call}},
		}},
		{Role: pb.Role_ROLE_TOOL, Parts: []*pb.Part{{Kind: &pb.Part_ToolResult{ToolResult: result}}}},
		{
			Role:       pb.Role_ROLE_ASSISTANT,
			TokenCount: new(int32(0)),
			Native:     &pb.Native{Format: "interop", Json: sampleJSON},
		},
	}
	for sequence, message := range messages {
		message.Sequence = int64(sequence)
		message.CreateTime = &timestamppb.Timestamp{Seconds: 253_402_300_799, Nanos: 999_999_999}
	}
	return messages
}

func text(value string) *pb.Part {
	return &pb.Part{Kind: &pb.Part_Text{Text: value}}
}

func media(value *pb.Media) *pb.Part {
	return &pb.Part{Kind: &pb.Part_Media{Media: value}}
}
