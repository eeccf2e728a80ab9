package memorystore_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	memorystore "github.com/memorystore/memorystore/clients/go"
	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

func keepingAppend() *pb.AppendMessagesRequest {
	return &pb.AppendMessagesRequest{ConversationId: "c", KeepSystemMessages: true, Messages: []*pb.ChatMessage{
		memorystore.SystemMessage("first"), memorystore.SystemMessage("second"), memorystore.UserMessage("hi"),
	}}
}

func mistralWindow() *pb.GetWindowRequest {
	return &pb.GetWindowRequest{ConversationId: "c", WindowOptions: &pb.WindowOptions{Format: "openai.chat", Provider: "mistral"}}
}

func lacks(t *testing.T, err error, feature string) {
	t.Helper()
	fails(t, err, codes.Unimplemented, feature, "upgrade the server")
	equal(t, errors.Is(err, memorystore.ErrServerLacksFeature), true)
}

func TestOldServerIsRefusedUntilItIsUpgraded(t *testing.T) {
	server, ctx := startFirstRelease(t), t.Context()
	client := connect(t, server.address)

	replace := &pb.ReplaceMessagesRequest{ConversationId: "c", KeepSystemMessages: true, Messages: say("", "a").Messages}
	appendWithWindow := say("c", "a")
	appendWithWindow.WindowOptions = mistralWindow().WindowOptions
	lacks(t, errorOf(client.AppendMessages(ctx, keepingAppend())), "keep_system_messages")
	lacks(t, errorOf(client.ReplaceMessages(ctx, replace)), "keep_system_messages")
	lacks(t, errorOf(client.AppendMessages(ctx, appendWithWindow)), "window_provider")
	lacks(t, errorOf(client.GetWindow(ctx, mistralWindow())), "window_provider")
	changes := []*pb.StateChange{put("a", "1")}
	lacks(t, errorOf(client.AppendMessages(ctx, &pb.AppendMessagesRequest{ConversationId: "c", StateChanges: changes})), "state")
	lacks(t, errorOf(client.ReplaceMessages(ctx, &pb.ReplaceMessagesRequest{ConversationId: "c", StateChanges: changes})), "state")
	lacks(t, errorOf(client.ForkConversation(ctx, &pb.ForkConversationRequest{WithState: true})), "state")
	equal(t, must(client.GetWindow(ctx, &pb.GetWindowRequest{ConversationId: "c"})).Conversation.Etag, "")
	must(client.AppendMessages(ctx, say("plain", "a")))

	server.stop(syscall.SIGTERM)
	server.command = "memorystore"
	server.start()
	must(client.AppendMessages(ctx, keepingAppend()))
	window := must(client.GetWindow(ctx, mistralWindow())).Window
	equal(t, memorystore.Text(window.SystemMessage)+" "+texts(window.Messages), "first second hi")
}

func TestFeatureCheck(t *testing.T) {
	address, ctx := startServer(t).address, t.Context()

	t.Run("it is made only for an addition, retried, and then remembered", func(t *testing.T) {
		var methods []string
		client := connect(t, address, intercept(func(method string, _, _ any, invoke func() error) error {
			if methods = append(methods, method); len(methods) == 2 {
				return status.Error(codes.Unavailable, "down")
			}
			return invoke()
		}))
		must(client.AppendMessages(ctx, say("c", "a")))
		must(client.AppendMessages(ctx, keepingAppend()))
		must(client.GetWindow(ctx, mistralWindow()))
		equal(t, strings.Join(methods, " "), "AppendMessages GetServerInfo GetServerInfo AppendMessages GetWindow")
	})

	t.Run("a server may have only some features", func(t *testing.T) {
		client := connect(t, address, intercept(func(_ string, _, res any, invoke func() error) error {
			err := invoke()
			if info, ok := res.(*pb.GetServerInfoResponse); ok {
				info.Features = slices.DeleteFunc(info.Features, func(name string) bool { return name == "window_provider" })
			}
			return err
		}))
		must(client.AppendMessages(ctx, keepingAppend()))
		lacks(t, errorOf(client.GetWindow(ctx, mistralWindow())), "window_provider")
	})

	t.Run("an outage is not taken for a missing feature", func(t *testing.T) {
		fails(t, errorOf(connect(t, unusedAddress(), briefly).AppendMessages(ctx, keepingAppend())), codes.Unavailable)
	})
}
