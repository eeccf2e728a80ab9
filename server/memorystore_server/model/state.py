"""A conversation's state: how its entries are stored, and which changes to them are valid.

An engine stores an entry as a `StateRecord`. Its name is the key in UTF-8, and its tag holds the
entry's time and version.
"""

import base64
import os
import struct
from enum import Enum, auto
from typing import NamedTuple

from memorystore.v1.state_pb2 import StateChange, StateEntry
from memorystore_server.engines.protocol import StateRecord
from memorystore_server.errors import DataDamaged, invalid, too_large
from memorystore_server.model.clock import set_time
from memorystore_server.model.validation import check_length

# The most keys that one request may name, and the most that one write may remove by prefix.
MOST_KEYS = 10_000
# UTF-8 never holds this byte. So every name that begins with "a" lies below "a" plus this byte, and
# all names of callers' keys lie below this byte alone.
ABOVE_ANY_TEXT = b"\xff"

# A version is a stamp, which is drawn for each write, and the number of the change in that write.
# So the receipt of a write with 10,000 changes needs only the stamp to repeat all their versions.
_STAMP_BYTES = 10
_VERSION = struct.Struct(f"<{_STAMP_BYTES}sH")
# The entry's time, and then its version.
_TAG = struct.Struct(f"<q{_VERSION.size}s")


class Action(Enum):
    PUT = auto()
    REMOVE = auto()
    REMOVE_PREFIX = auto()


class AdmittedChange(NamedTuple):
    """A `StateChange` that has been checked."""

    name: bytes
    action: Action
    value: bytes = b""
    # None if the change has no condition, and empty if the key must be absent.
    expected_version: str | None = None


def name_of(field: str, key: str) -> bytes:
    """Check a key, and return the name under which its entry is stored."""
    if not key:
        raise invalid(f"{field} is required")
    check_length(field, key)
    return key.encode()


def check_key_count(field: str, count: int) -> None:
    if count > MOST_KEYS:
        raise too_large(f"{field} is above the limit of {MOST_KEYS} keys; send fewer at a time")


def admit_change(field: str, change: StateChange) -> AdmittedChange:
    name = name_of(f"{field}.key", change.key)
    expected = change.expected_version if change.HasField("expected_version") else None
    if change.HasField("value"):
        return AdmittedChange(name, Action.PUT, change.value, expected)
    if change.remove:
        return AdmittedChange(name, Action.REMOVE, expected_version=expected)
    if not change.remove_prefix:
        raise invalid(f"{field} needs a value, or true for remove or remove_prefix")
    if expected is not None:
        raise invalid(f"{field}.expected_version is for one key, and not for remove_prefix")
    return AdmittedChange(name, Action.REMOVE_PREFIX)


def new_stamp() -> bytes:
    return os.urandom(_STAMP_BYTES)


def version_from(stamp: bytes, number: int) -> str:
    """Return the version that a write with this stamp gives by its change of this number."""
    return _as_text(_VERSION.pack(stamp, number))


def tag_from(time: int, stamp: bytes, number: int = 0) -> bytes:
    return _TAG.pack(time, _VERSION.pack(stamp, number))


def version_of(record: StateRecord) -> str:
    return _as_text(_unpacked(record)[1])


def restamped(record: StateRecord, stamp: bytes) -> StateRecord:
    """Return a copy for another conversation. It keeps its time, but no version may recur."""
    return record._replace(tag=tag_from(_unpacked(record)[0], stamp))


def fill_entry(entry: StateEntry, record: StateRecord) -> None:
    time, version = _unpacked(record)
    entry.key, entry.value, entry.version = record.name.decode(), record.value, _as_text(version)
    set_time(entry.update_time, time)


def _unpacked(record: StateRecord) -> tuple[int, bytes]:
    try:
        time, version = _TAG.unpack(record.tag)
    except struct.error:
        raise DataDamaged("an entry of its state cannot be parsed") from None
    return time, version


def _as_text(version: bytes) -> str:
    return base64.urlsafe_b64encode(version).decode()
