"""Etags: the opaque strings by which callers name one version of a conversation."""

import base64
import struct
from typing import NamedTuple, Self

# The fields of `Etag`, in order. Callers keep etags across upgrades, so this cannot change.
_LAYOUT = struct.Struct("<QqqIQ")
# How many of an epoch's 64 bits, the lowest, are drawn again by an edit that changes no content.
LABEL_BITS = 24


class Etag(NamedTuple):
    """What an etag holds.

    For `expected_etag`, the strings are simply compared. A watch and SaveSummary ask more: since
    this etag, was the log only appended to and trimmed, or was it rewritten? The fields answer
    that without any record of past changes; see `LogReader.grew_from`.
    """

    # A random number that changes whenever the log is rewritten, as by an edit. If only labels
    # were edited, such as a message's metadata, just its lowest `LABEL_BITS` change. So a watcher
    # gets the new labels, and yet a summary that somebody is writing stays valid.
    epoch: int
    # The lowest live sequence.
    floor: int
    # The sequence and the stamp of the newest message that the etag's holder has seen, or 0 and 0.
    sequence: int
    stamp: int
    # A random number that changes with every visible change, that of a title too. It is 0 in the
    # etags that a watch hands out while it is still catching up, so no write can expect those.
    revision: int

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(_LAYOUT.pack(*self)).decode()

    @property
    def content_epoch(self) -> int:
        """The part of the epoch that changes only when what the messages say is rewritten."""
        return self.epoch >> LABEL_BITS

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Return None if the text is not an etag."""
        try:
            etag = cls(*_LAYOUT.unpack(base64.urlsafe_b64decode(text)))
        except (ValueError, struct.error):
            return None
        return etag if etag.sequence >= 0 else None
