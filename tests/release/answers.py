"""Records what a released server answers about its store, so that a later one can be asked too."""

from itertools import groupby
from typing import NamedTuple

from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.release.harness import losses
from tests.release.sample import NATIVE_TURNS, OWNERS


class Question(NamedTuple):
    """A request that only reads."""

    rpc: str
    request: dict


class Recording:
    """The answers of one tenant, taken from a released server that holds the sample.

    Every answer is decoded with the release's own protos, which its server gives by reflection.
    A field that was added later is thus ignored, and each released field must match exactly.
    """

    def __init__(self, api, writes):
        self._protos = DescriptorPool(ProtoReflectionDescriptorDatabase(api.channel))
        questions = [*_plain_questions(api), *_resumed_pages(api), *_resumed_watches(writes)]
        self._answers = [(question, self._ask(api, question)) for question in questions]

    def differences(self, api, rpc):
        """Send the recorded requests of that RPC again, and list how the answers differ."""
        recorded = [(question, old) for question, old in self._answers if question.rpc == rpc]
        assert any(old for _, old in recorded), f"no answer of {rpc} was recorded"
        return [
            f"{question.request}: {loss}"
            for question, old in recorded
            for loss in losses(old, self._ask(api, question))
        ]

    def decode(self, message):
        """Return the message's released fields as JSON values, those at their default included."""
        descriptor = self._protos.FindMessageTypeByName(message.DESCRIPTOR.full_name)
        return MessageToDict(
            GetMessageClass(descriptor).FromString(message.SerializeToString()),
            preserving_proto_field_name=True,
            always_print_fields_with_no_presence=True,
        )

    def _ask(self, api, question):
        """Return a whole answer. Where its pages or events break is the server's choice."""
        rpc, request = question
        if rpc == "ExportOwner":
            by_id = groupby(api.ExportOwner(**request), lambda event: event.conversation.id)
            return [self.decode(_joined(events)) for _, events in by_id]
        if rpc == "WatchConversation":
            return self.decode(_joined(_until_caught_up(api.WatchConversation(**request))))
        if rpc in ("ListMessages", "ListConversations", "SearchMessages"):
            return self.decode(_joined(api.pages(rpc, **request))) | {"next_page_token": ""}
        answer = self.decode(getattr(api, rpc)(**request))
        if rpc == "GetWindow":
            # These two are derived from the window's messages, and a release may correct them.
            del answer["window"]["rendered_json"], answer["window"]["notes"]
        return answer


def _plain_questions(api):
    for id in *api.listed(), "unknown":
        chat = {"conversation_id": id}
        yield Question("GetConversation", chat)
        yield Question("ListMessages", chat | {"page_size": 1000})
        yield Question("WatchConversation", chat | {"tail": 3})
        for options in {}, {"max_turns": 1}, {"max_tokens": 60}:
            yield Question("GetWindow", chat | {"window_options": options})
    for format in NATIVE_TURNS:
        options = {"format": format, "reasoning": "REASONING_FILTER_NEWEST_TURN"}
        yield Question("GetWindow", {"conversation_id": "native", "window_options": options})
    yield Question("ListConversations", {})
    for owner in OWNERS:
        yield Question("ListConversations", {"owner": owner})
        yield Question("ExportOwner", {"owner": owner})
        yield Question("SearchMessages", {"query": "CAFE", "owner": owner})
    # The last four words were removed, edited away, deleted and trimmed.
    for query in "cafe 京都", "bodø", "nice", "U600", "mistake", "draft", "life", "U1":
        yield Question("SearchMessages", {"query": query})
    yield Question("SearchMessages", {"query": "sunny", "conversation_id": "trip"})
    yield Question("SearchMessages", {"query": "sunny", "roles": ["ROLE_TOOL"]})


def _resumed_pages(api):
    """Yield requests that hold a page token of the released server."""
    for rpc, request in [
        ("ListMessages", {"conversation_id": "trip"}),
        ("ListMessages", {"conversation_id": "native", "newest_first": True}),
        ("ListConversations", {}),
        ("ListConversations", {"owner": "ada"}),
        ("SearchMessages", {"query": "cafe"}),
    ]:
        token = getattr(api, rpc)(**request, page_size=2).next_page_token
        assert token
        yield Question(rpc, request | {"page_size": 2, "page_token": token})


def _resumed_watches(writes):
    """Yield watches that resume from each past etag. A rewrite since then calls for a snapshot."""
    for write in writes:
        if write.request["conversation_id"] in ("trip", "fork", "native", "trimmed"):
            conversation = write.response.conversation
            position = {"conversation_id": conversation.id, "after_etag": conversation.etag}
            yield Question("WatchConversation", position)


def _until_caught_up(stream):
    for event in stream:
        yield event
        if event.caught_up:
            stream.cancel()
            return


def _joined(pages):
    """Merge pages into one: their items in order, with the conversation and slots only once."""
    whole, *others = pages
    for page in others:
        for field in "conversation", "system_message", "summary":
            if field in page.DESCRIPTOR.fields_by_name and page.HasField(field):
                whole.ClearField(field)
        whole.MergeFrom(page)
    return whole
