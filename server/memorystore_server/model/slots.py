"""Parsing the slots, which hold a conversation's system message and its summary."""

from typing import TypeVar

from google.protobuf.message import DecodeError

from memorystore_server.errors import DataDamaged
from memorystore_server.model.head import Head
from memorystore_server.model.storage_pb2 import PackedSlots, Slots

Form = TypeVar("Form", Slots, PackedSlots)


def parse_slots(form: type[Form], data: bytes) -> Form:
    """Parse stored slots. Ask for `PackedSlots` unless you need to look into the system message."""
    try:
        return form.FromString(data)
    except DecodeError:
        raise DataDamaged("its system message or its summary cannot be parsed") from None


def check_slots(head: Head, slots: Slots | PackedSlots) -> None:
    """Raise `DataDamaged` if the slots lack the summary that the head knows of."""
    if head.data.summary_through and not slots.HasField("summary"):
        raise DataDamaged("its summary is missing")
