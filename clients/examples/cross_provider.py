"""One agent begins a conversation in OpenAI's format, and another continues it in Anthropic's.

Start a server with `make run`, then run this file. It needs no model key: the two functions that
stand for the models return what the providers' APIs would.
"""

import json
import uuid
from typing import Any

from memorystore import Client, WindowOptions, native

Json = dict[str, Any]


def openai_model(messages: list[Json]) -> Json:
    """Stands for `openai.chat.completions.create(...).choices[0].message`."""
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    call = {"id": "call_1", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def anthropic_model(system: str, messages: list[Json]) -> list[Json]:
    """Stands for the `content` of `anthropic.messages.create(...)`."""
    weather = messages[-1]["content"][0]["content"][0]["text"]
    return [{"type": "text", "text": f"It is {weather} in Oslo, so take an umbrella."}]


def say(store: Client, conversation: str, format: str, *items: Json) -> Json:
    """Store a provider's own messages, and get the history for its next request."""
    response = store.append_messages(
        conversation,
        [native(format, item) for item in items],
        keep_system_messages=True,
        window_options=WindowOptions(format=format),
    )
    history: Json = json.loads(response.window.rendered_json)
    return history


def main() -> None:
    conversation = f"weather-{uuid.uuid4()}"
    with Client() as store:
        history = say(
            store,
            conversation,
            "openai.chat",
            {"role": "system", "content": "You help travellers pack."},
            {"role": "user", "content": "What is the weather in Oslo?"},
        )
        reply = openai_model(**history)
        call_id = reply["tool_calls"][0]["id"]
        result = {"role": "tool", "tool_call_id": call_id, "content": "4 °C and raining"}
        say(store, conversation, "openai.chat", reply, result)

        # The second agent knows nothing but the conversation's id and Anthropic's format.
        history = json.loads(
            store.get_window(conversation, format="anthropic").window.rendered_json
        )
        print("Anthropic is sent:", json.dumps(history, indent=2), sep="\n")
        reply = {"role": "assistant", "content": anthropic_model(**history)}
        say(store, conversation, "anthropic", reply)

        window = store.get_window(conversation, format="openai.chat").window
        print(
            "OpenAI is sent next:", json.dumps(json.loads(window.rendered_json), indent=2), sep="\n"
        )
        store.delete_conversation(conversation)


if __name__ == "__main__":
    main()
