"""The Python example in docs/guides/summaries.md stores a summary that windows then show."""

from types import SimpleNamespace

from memorystore import Client, assistant, user
from memorystore_server import running
from tests.docs.pages import code_blocks


def test_the_summary_takes_the_place_of_ten_messages():
    [example] = code_blocks("docs/guides/summaries.md", "python")
    my_model = SimpleNamespace(summarise=lambda messages: f"{len(messages)} messages")
    with running() as server, Client(server.address) as store:
        store.append_messages("trip", [user("question"), assistant("answer")] * 6)
        exec(example, {"store": store, "my_model": my_model})
        window = store.get_window("trip").window
    assert window.summary.text == "10 messages"
    assert [message.sequence for message in window.messages] == [11, 12]
