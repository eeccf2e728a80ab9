"""Checks of single request fields. Each raises an error that names the field it was given."""

from collections.abc import Mapping

from google.protobuf.timestamp_pb2 import Timestamp

from memorystore.v1.conversation_pb2 import OVERFLOW_SUMMARIZE, Overflow, Settings
from memorystore_server.config import MAX_TTL, Config
from memorystore_server.errors import invalid, too_large
from memorystore_server.formats import KNOWN_FORMATS

MAX_ID_BYTES = 512
MAX_TITLE_BYTES = 4096
_MAX_SETTINGS_BYTES = 1024
# The range of a protobuf timestamp, in seconds since the Unix epoch.
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800


def check_length(field: str, text: str, limit: int = MAX_ID_BYTES) -> None:
    # A character takes at most four bytes, so a short text need not be encoded to be measured.
    if len(text) * 4 > limit and len(text.encode()) > limit:
        raise too_large(f"{field} is longer than {limit} bytes; shorten it")


def check_at_least(field: str, value: int, least: int) -> None:
    if value < least:
        raise invalid(f"{field} must be at least {least}")


def check_time(field: str, time: Timestamp) -> None:
    if not (_YEAR_1 <= time.seconds < _YEAR_10000 and 0 <= time.nanos < 10**9):
        raise invalid(f"{field} is not a valid timestamp of the years 1 to 9999")


def check_format(field: str, format: str) -> None:
    if format and format not in KNOWN_FORMATS:
        raise invalid(f"{field} is not a known format; use one of {', '.join(KNOWN_FORMATS)}")


def check_metadata(field: str, metadata: Mapping[str, str], config: Config) -> None:
    size = sum(len(key.encode()) + len(value.encode()) for key, value in metadata.items())
    if size > config.max_metadata_bytes:
        raise too_large(
            f"{field} holds {size} bytes, above the limit of {config.max_metadata_bytes}; "
            "store less, or raise --max-metadata-bytes"
        )


def check_key_count(field: str, count: int, config: Config) -> None:
    """Refuse more keys than any metadata could hold, before time is spent on each of them."""
    # Only the empty key and 128 others are shorter than two bytes.
    if count > config.max_metadata_bytes // 2 + 129:
        raise too_large(
            f"{field} has more keys than fit in {config.max_metadata_bytes} bytes; "
            "send fewer, or raise --max-metadata-bytes"
        )


def check_message_count(field: str, count: int, config: Config) -> None:
    if count > config.max_write_messages:
        raise too_large(
            f"{field} is above the limit of {config.max_write_messages} messages a write; "
            "write fewer at a time, or raise --max-write-messages"
        )


def check_entry_count(count: int, most: int) -> None:
    if count > most:
        raise too_large(
            f"the request is above the limit of {most} parts, messages and other entries; "
            "join small parts, write less at a time, or raise --max-write-parts"
        )


def check_write_size(field: str, size: int, config: Config) -> None:
    if size > config.max_write_bytes:
        raise too_large(
            f"{field} is above the limit of {config.max_write_bytes} bytes a write; "
            "write less at a time, refer to media by URI, or raise --max-write-bytes"
        )


def check_settings(settings: Settings, config: Config) -> None:
    # The known settings take a few bytes. But fields that this release does not know are stored
    # too, and they must not bloat the head, which every write stores again.
    if settings.ByteSize() > _MAX_SETTINGS_BYTES:
        raise too_large(f"settings is longer than {_MAX_SETTINGS_BYTES} bytes; leave some out")
    for name in "capacity", "trim_count":
        if settings.HasField(name):
            check_at_least(f"settings.{name}", getattr(settings, name), 1)
    if settings.overflow not in Overflow.values():
        raise invalid("settings.overflow is not a value that this server knows")
    if settings.overflow == OVERFLOW_SUMMARIZE and not config.summarizer_url:
        raise invalid(
            "settings.overflow asks for summaries, but the server has no model; "
            "start it with --summarizer-url and --summarizer-model"
        )
    if not (0 <= settings.ttl.seconds <= MAX_TTL.total_seconds() and 0 <= settings.ttl.nanos < 1e9):
        raise invalid(f"settings.ttl must lie between zero and {MAX_TTL.days} days")
