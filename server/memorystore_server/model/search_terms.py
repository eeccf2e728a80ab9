"""Computes search terms: the integers under which a search index files a message.

A term is a 31-bit hash of a token, so it fits a signed 32-bit column. A token is a word of the
message, or a marker for its log or its owner, which lets the index narrow a search to those. The
hash is seeded with the tenant, so a search does not have to skip other tenants' uses of a word.

Different tokens can have the same hash, so the index yields only candidates, and the search checks
each against the message itself. Terms are stored, which makes their computation part of the storage
format.
"""

from zlib import crc32

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.words import Words, searchable_text, words_of


def terms_of(head: HeadRecord, row: bytes) -> set[int]:
    """Return the terms under which to index a stored row of the conversation that has this head."""
    words = words_of(searchable_text(ChatMessage.FromString(row[HEADER_BYTES:])))
    tokens = words.spaced | {_log_id_token(head.log), _owner_token(head.owner)}
    for run in words.unspaced:
        tokens.update(character.encode() for character in run)
        tokens.update(_bigrams(run))
    return _hashed(head.key.tenant, tokens)


def query_terms(
    tenant: str, words: Words, owner: str, log_id: bytes | None
) -> tuple[set[int], set[int]]:
    """Return (all_of, any_of): a candidate has every term of the first, and one of the second.

    `all_of` comes from the query's words. `any_of` limits the search to one log or, failing that,
    to one owner. It is empty, and sets no limit, if neither is given.
    """
    tokens = set(words.spaced)
    for run in words.unspaced:
        tokens.update(_bigrams(run) or [run.encode()])
    if log_id:
        scopes = {_log_id_token(log_id)}
    else:
        # A conversation can get its owner after its messages were indexed, so messages that were
        # indexed without an owner are candidates too.
        scopes = {_owner_token(owner), _owner_token("")} if owner else set()
    return _hashed(tenant, tokens), _hashed(tenant, scopes)


def _bigrams(run: str) -> list[bytes]:
    """Return each pair of adjacent characters in a run of text without spaces.

    Word boundaries are unknown there, so the index holds each character and each pair. A query
    looks up its own pairs or, if it is one character long, that character.
    """
    return [run[at : at + 2].encode() for at in range(len(run) - 1)]


def _log_id_token(log_id: bytes) -> bytes:
    return b"log " + log_id


def _owner_token(owner: str) -> bytes:
    return b"owner " + owner.encode()


def _hashed(tenant: str, tokens: set[bytes]) -> set[int]:
    seed = crc32(tenant.encode())
    return {crc32(token, seed) >> 1 for token in tokens}
