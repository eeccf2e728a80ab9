package memorystore

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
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
	// This finds what cannot be marshalled, such as a cycle, which asReceived would follow for ever.
	if _, err := marshal(value); err != nil {
		return "", err
	}
	value = asReceived(value)
	if raw, ok := value.(json.RawMessage); ok {
		return string(raw), nil
	}
	return marshal(value)
}

// asReceived replaces each response of an SDK by the JSON that it was read from, also inside maps
// and slices. The response types of OpenAI's and Anthropic's SDKs marshal every field, even the
// empty ones that the provider would refuse.
func asReceived(value any) any {
	switch value := value.(type) {
	case response:
		if isUnchanged(value) {
			return json.RawMessage(value.RawJSON())
		}
		return value
	case json.Marshaler, encoding.TextMarshaler:
		return value
	case map[string]any:
		fields := maps.Clone(value)
		for key, field := range fields {
			fields[key] = asReceived(field)
		}
		return fields
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice || list.IsNil() || list.Type().Elem().Kind() == reflect.Uint8 {
		return value
	}
	items := make([]any, list.Len())
	for index := range items {
		item := list.Index(index)
		if item.Kind() == reflect.Struct {
			item = item.Addr() // Its MarshalJSON may have a pointer receiver.
		}
		items[index] = asReceived(item.Interface())
	}
	return items
}

type response interface{ RawJSON() string }

// isUnchanged reports whether a response still holds what its RawJSON says.
func isUnchanged(value response) bool {
	present, _ := marshal(value)
	received := reflect.New(reflect.TypeOf(value)).Interface()
	if present == "null" || json.Unmarshal([]byte(value.RawJSON()), received) != nil {
		return false
	}
	original, _ := marshal(received)
	return original == present
}

// marshal is [json.Marshal] without its escapes for <, > and &.
func marshal(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}
