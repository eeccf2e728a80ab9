package memorystore

import (
	"context"
	"log/slog"

	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

// logNotes logs each note of a write's response as a warning. Other responses have no such notes.
func logNotes(ctx context.Context, res any) {
	write, ok := res.(interface {
		GetConversation() *pb.Conversation
		GetNotes() []*pb.Note
	})
	if !ok {
		return
	}
	for _, note := range write.GetNotes() {
		slog.WarnContext(ctx, "memorystore: "+note.GetText(),
			"code", note.GetCode().String(), "conversation_id", write.GetConversation().GetId())
	}
}
