package memorystore

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

// requireFeatures fails if req sets a field that the server is too old to know. Such a server would
// ignore the field in silence.
//
// A feature that the server has is remembered. One that it lacks is asked about each time, so that
// an upgrade is noticed.
func (c *Client) requireFeatures(ctx context.Context, req any) error {
	for _, feature := range featuresNeededBy(req) {
		if c.knowsFeature(feature) {
			continue
		}
		info, err := c.GetServerInfo(ctx, &pb.GetServerInfoRequest{})
		if err != nil && status.Code(err) != codes.Unimplemented {
			return err
		}
		for _, offered := range info.GetFeatures() {
			c.features.Store(offered, nil)
		}
		if !c.knowsFeature(feature) {
			return &Error{
				Address: c.address,
				Code:    codes.Unimplemented,
				Reason:  ErrServerLacksFeature,
				Message: fmt.Sprintf("the server lacks the feature %s; upgrade the server", feature),
			}
		}
	}
	return nil
}

func (c *Client) knowsFeature(feature string) bool {
	_, ok := c.features.Load(feature)
	return ok
}

func featuresNeededBy(req any) (features []string) {
	if write, ok := req.(interface{ GetKeepSystemMessages() bool }); ok && write.GetKeepSystemMessages() {
		features = append(features, "keep_system_messages")
	}
	if read, ok := req.(windowRequest); ok && read.GetWindowOptions().GetProvider() != "" {
		features = append(features, "window_provider")
	}
	if write, ok := req.(interface{ GetStateChanges() []*pb.StateChange }); ok && len(write.GetStateChanges()) > 0 {
		features = append(features, "state")
	}
	if fork, ok := req.(*pb.ForkConversationRequest); ok && fork.GetWithState() {
		features = append(features, "state")
	}
	return features
}
