"""Etags. They say enough to tell a log that only grew from one that was rewritten."""

import base64
import struct
from typing import NamedTuple, Self

_LAYOUT = struct.Struct("<QqqIQ")


class Etag(NamedTuple):
    epoch: int
    floor: int
    # The newest message that the holder has seen, and its stamp. 0 if there was none.
    sequence: int
    stamp: int
    # 0 marks a place part-way through a watch's catching up, which equals no state.
    revision: int

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(_LAYOUT.pack(*self)).decode()

    @classmethod
    def parse(cls, text: str) -> Self | None:
        try:
            etag = cls(*_LAYOUT.unpack(base64.urlsafe_b64decode(text)))
        except (ValueError, struct.error):
            return None
        return etag if etag.sequence >= 0 else None
