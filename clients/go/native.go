package memorystore

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	pb "github.com/memorystore/memorystore/clients/go/gen/memorystore/v1"
)

// NativeMessage wraps the JSON of one message, or of a model's whole response, as a provider wrote
// it. The server fills in role and parts. The format is "openai.chat", "openai.responses",
// "anthropic", "gemini", "gemini.interactions", "bedrock.converse" or "vercel.ai".
func NativeMessage(format, json string) *pb.ChatMessage {
	return &pb.ChatMessage{Native: &pb.Native{Format: format, Json: validUTF8(json)}}
}

// NativeMessageOf is [NativeMessage] for any value that encoding/json can marshal, such as a map or
// a struct of a provider's SDK. A string, a []byte or a [json.RawMessage] is taken as ready JSON.
func NativeMessageOf(format string, value any) (*pb.ChatMessage, error) {
	text, err := nativeJSON(value)
	if err != nil {
		return nil, fmt.Errorf("memorystore: %w", err)
	}
	return NativeMessage(format, text), nil
}

func nativeJSON(value any) (string, error) {
	switch ready := value.(type) {
	case string:
		return ready, nil
	case []byte:
		return string(ready), nil
	case json.RawMessage:
		return string(ready), nil
	}
	text, err := marshal(value)
	if err != nil {
		return "", err
	}
	// The response types of OpenAI's and Anthropic's SDKs marshal every field, also the empty ones
	// that the provider would refuse. They keep the JSON that they were read from, so that is
	// stored, unless the caller has changed the value since.
	if response, ok := value.(interface{ RawJSON() string }); ok && text != "null" {
		original := reflect.New(reflect.TypeOf(value)).Interface()
		if raw := response.RawJSON(); json.Unmarshal([]byte(raw), original) == nil {
			if unchanged, _ := marshal(original); unchanged == text {
				return raw, nil
			}
		}
	}
	return text, nil
}

// marshal is [json.Marshal] without its escapes for <, > and &.
func marshal(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
