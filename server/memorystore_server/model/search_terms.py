"""The numbers under which an index keeps a message. They are part of the storage format.

A term is a hash that starts from the tenant's, so that a small tenant's search does not wade
through a large one's matches. Two words may share a term: the index only proposes.
"""

from zlib import crc32

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.words import Words, searchable_text, words_of


def terms_of(head: HeadRecord, row: bytes) -> set[int]:
    words = words_of(searchable_text(ChatMessage.FromString(row[HEADER_BYTES:])))
    tokens = words.spaced | {_log_token(head.log), _owner_token(head.owner)}
    for run in words.unspaced:
        tokens.update(character.encode() for character in run)
        tokens.update(_pairs(run))
    return _hashed(head.key.tenant, tokens)


def query_terms(
    tenant: str, words: Words, owner: str, log: bytes | None
) -> tuple[set[int], set[int]]:
    """Return the terms of which a match has all, and those of which it has any."""
    tokens = set(words.spaced)
    for run in words.unspaced:
        tokens.update(_pairs(run) or [run.encode()])
    if log:
        scopes = {_log_token(log)}
    else:
        # A conversation may have got its owner after its messages were indexed.
        scopes = {_owner_token(owner), _owner_token("")} if owner else set()
    return _hashed(tenant, tokens), _hashed(tenant, scopes)


def _pairs(run: str) -> list[bytes]:
    return [run[at : at + 2].encode() for at in range(len(run) - 1)]


def _log_token(log: bytes) -> bytes:
    return b"log " + log


def _owner_token(owner: str) -> bytes:
    return b"owner " + owner.encode()


def _hashed(tenant: str, tokens: set[bytes]) -> set[int]:
    seed = crc32(tenant.encode())
    return {crc32(token, seed) >> 1 for token in tokens}
