package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// peer speaks to agent-memory-server, over one kept connection for each caller.
type peer struct {
	client *http.Client
	url    string
}

type workingMemory[Message any] struct {
	Messages []Message `json:"messages"`
}

func newPeer(j job) store {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: j.Callers}}
	return peer{client, "http://" + j.Address + "/v1/working-memory/"}
}

func (p peer) create(ctx context.Context, id string, messages []message) (int, error) {
	return p.put(ctx, id, nil, messages)
}

// append reads the conversation and writes it back longer, as the peer has no call that appends.
func (p peer) append(ctx context.Context, id string, messages []message) (int, error) {
	stored, err := exchange[json.RawMessage](ctx, p, http.MethodGet, id, nil)
	if err != nil {
		return 0, err
	}
	return p.put(ctx, id, stored, messages)
}

func (p peer) count(ctx context.Context, id string) (int, error) {
	stored, err := exchange[struct{}](ctx, p, http.MethodGet, id, nil)
	return len(stored), err
}

func (p peer) window(ctx context.Context, id string) ([]message, error) {
	return exchange[message](ctx, p, http.MethodGet, fmt.Sprint(id, "?recent_messages_limit=", windowSize), nil)
}

func (p peer) put(ctx context.Context, id string, stored []json.RawMessage, added []message) (int, error) {
	var memory workingMemory[any]
	for _, each := range stored {
		memory.Messages = append(memory.Messages, each)
	}
	for _, each := range added {
		memory.Messages = append(memory.Messages, each)
	}
	body, err := json.Marshal(memory)
	if err != nil {
		return 0, err
	}
	kept, err := exchange[struct{}](ctx, p, http.MethodPut, id, body)
	return len(kept), err
}

func exchange[Message any](ctx context.Context, p peer, method, path string, body []byte) ([]Message, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", method, response.Status, answer)
	}
	var memory workingMemory[Message]
	err = json.Unmarshal(answer, &memory)
	return memory.Messages, err
}
