import pytest

from memorystore.v1 import memory_store_pb2 as pb
from memorystore_server.errors import StoreError
from memorystore_server.transport.entries import check_entries
from tests.support.api import result, tool, user

CASES = [
    (pb.AppendMessagesRequest(conversation_id="c", messages=[user("a", "b"), user("c")]), 5),
    (pb.AppendMessagesRequest(messages=[tool(result("c0"), create_time={"seconds": -1})]), 3),
    (pb.UpdateMessageRequest(message=user("\x22\x00" * 500, metadata={"a": "1", "b": "2"})), 3),
    (pb.UpdateConversationRequest(set_metadata={"a": "1"}, remove_metadata=["b", "long one"]), 3),
    (pb.RemoveMessagesRequest(sequences={"values": [1, 300, 2**40, -1]}), 4),
]


@pytest.mark.parametrize(("message", "count"), CASES)
def test_every_entry_of_a_list_or_a_map_counts_once(message, count):
    rpc, data = message.DESCRIPTOR.name.removesuffix("Request"), message.SerializeToString()
    for end in range(len(data) + 1):
        check_entries(rpc, data[:end], count)
    with pytest.raises(StoreError, match="--max-write-parts"):
        check_entries(rpc, data, count - 1)
