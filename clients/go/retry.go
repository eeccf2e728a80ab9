package memorystore

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// call makes a unary call under the client's deadline and retries. The check of the server's
// features shares that deadline.
func call[Req, Res any](
	ctx context.Context, c *Client, rpc func(context.Context, Req, ...grpc.CallOption) (Res, error), req Req,
	options ...grpc.CallOption,
) (res Res, err error) {
	ctx, cancel := c.withDeadline(ctx)
	defer cancel()
	if err = c.requireFeatures(ctx, req); err != nil {
		return res, err
	}
	err = c.retry(ctx, func() (err error) {
		res, err = rpc(ctx, req, options...)
		return err
	})
	if err == nil {
		logNotes(ctx, res)
	}
	return res, err
}

func (c *Client) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.timeout)
}

// retry repeats attempt while the server is unavailable and ctx lasts.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	var outage error
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		switch code := status.Code(err); {
		case err == nil:
			return nil
		case code == codes.Unavailable:
			outage = err
		case code == codes.Canceled && !c.endedByCaller(ctx):
			// gRPC cancels a call that reaches a server just as it stops.
			outage = status.Error(codes.Unavailable, "the server cancelled the call")
		case code == codes.DeadlineExceeded && outage != nil:
			// The time ran out during an outage, whose cause is more useful than the timeout.
			return c.newError(outage, context.DeadlineExceeded)
		default:
			return c.newError(err, ctx.Err())
		}
		// If ctx ends during the pause, the next attempt fails at once with the context's error.
		sleep(ctx, pause)
	}
}

// endedByCaller reports whether the caller ended the call, through ctx or by closing the client.
func (c *Client) endedByCaller(ctx context.Context) bool {
	return ctx.Err() != nil || c.conn.GetState() == connectivity.Shutdown
}

// sleep waits for between half of pause and all of it, or until ctx ends.
func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause/2 + mathrand.N(pause/2)):
	}
}

type writeRequest interface {
	proto.Message
	GetRequestId() string
}

func withRequestID[Req writeRequest](req Req) Req {
	if req.GetRequestId() != "" {
		return req
	}
	return withField(req, "request_id", rand.Text())
}

// withField returns a copy of req with one field set, to a value that [protoreflect.ValueOf] takes.
// The copy is shallow, since a request may hold megabytes of media.
func withField[Req proto.Message](req Req, name protoreflect.Name, value any) Req {
	original := req.ProtoReflect()
	changed := original.New()
	for field, value := range original.Range {
		changed.Set(field, value)
	}
	changed.SetUnknown(original.GetUnknown())
	changed.Set(original.Descriptor().Fields().ByName(name), protoreflect.ValueOf(value))
	return changed.Interface().(Req)
}
