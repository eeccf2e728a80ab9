"""The Python agent. The package above describes its commands."""

import itertools
import json
import sys

from samples import samples

from memorystore import Client, ToolCall, assistant, text_of, user


def write(store, id):
    store.append_messages(id, samples())


def check(store, id):
    found = [store.get_window(id).window.system_message, *store.list_messages(id)]
    for index, (message, sample) in enumerate(itertools.zip_longest(found, samples())):
        if message != sample:
            sys.exit(f"message {index} differs")
    if list(store.list_messages(id, after_sequence=2**63 - 1)):
        sys.exit("a message follows the highest sequence")


def count(store, id):
    for number in itertools.count():
        response = store.append_messages(id, [user(f"python {number}")])
        print(response.sequences[0])
        if response.conversation.title == "stop":
            return


def turn(store, id):
    """Ask for the weather in the city that ends the user's question."""
    question = text_of(store.get_window(id).window.messages[-1])
    city = question.split()[-1].rstrip("?")
    call = ToolCall(id="call-1", name="weather", arguments=json.dumps({"city": city}))
    store.append_messages(id, [assistant(f"Let me look at {city}.", call, name="python")])


if __name__ == "__main__":
    command, id = sys.argv[1:]
    with Client() as store:
        {"write": write, "check": check, "count": count, "turn": turn}[command](store, id)
