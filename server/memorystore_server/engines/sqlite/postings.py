"""How the search index lies in SQLite's tables, and how terms are added to it.

The index is an FTS5 table whose rowids are messages' ranks, and whose words are their terms in
hexadecimal. FTS5 keeps its words in sorted order, so one owner's terms would lie scattered over the
whole index, and erasing them would rewrite most of it. Each owner therefore belongs to one of 32
shards, whose number stands before the term's eight digits:

    shard 0     "ff 10"                   the terms {255, 16}, as the first release wrote them
    shard 2     "2000000ff 200000010"     the same terms, for an owner of shard 2

An erasure then touches one shard. In return, a search of all owners asks every shard.

FTS5 can remove a word only if it is told the word, so the `terms` table keeps each message's words.
A message can have millions, which is too many for one transaction. So they are cut into pieces,
which are added and removed one at a time. The first piece has the message's rank as its id, and
each further one adds `NEXT_PIECE` to that.
"""

import json
import struct
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from memorystore_server.engines.protocol import Document
from memorystore_server.engines.sqlite.tables import Tables

FIRST_RELEASE_SHARD = 0
_SHARDS = 32
ALL_SHARDS = range(_SHARDS + 1)

NEXT_PIECE = 1 << 48
PIECE_TERMS = 2_000
# One transaction adds words up to this size, and then merges this many of the index's pages.
STEP_BYTES = 96 << 10
_MERGE_PAGES = 64

# A block is the ranks that are equal but for this many of their lowest bits.
BLOCK_BITS = 12
ALL_TIMES = 0, 2**31 - 1


class Piece(NamedTuple):
    """A row of the `terms` table."""

    id: int
    words: str
    time: int | None = None

    @property
    def rank(self) -> int:
        return self.id % NEXT_PIECE


class State(NamedTuple):
    """The row of the `search_state` table."""

    # Which of the two FTS5 tables is the index: 0 or 1.
    live: int
    # The bytes of all pieces' words.
    size: int
    # No trace is left of the entries of the `removed` queue up to this place.
    cleaned_through: int
    # The last entry that the latest rebuild covers. It is under way while this is the higher one.
    rebuilding_through: int
    # The id of the last piece that a rebuild has copied, or None unless one is copying.
    copied_through: int | None

    @classmethod
    def read(cls, tables: Tables) -> "State":
        return cls(*tables.execute(f"SELECT * FROM {tables.name}_search_state").get)

    def live_table(self, tables: Tables) -> str:
        return f"{tables.name}_search_{self.live}"

    def spare_table(self, tables: Tables) -> str:
        return f"{tables.name}_search_{1 - self.live}"


def set_state(tables: Tables, **fields: int | None) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in fields)
    tables.execute(f"UPDATE {tables.name}_search_state SET {assignments}", fields)


def shard_of(tenant: str, owner: str) -> int:
    return 1 + crc32(owner.encode(), crc32(tenant.encode())) % _SHARDS


def term_words(shard: int, terms: Collection[int]) -> str:
    """Return the words for some terms, with spaces between them."""
    if shard == FIRST_RELEASE_SHARD or not terms:
        return " ".join(f"{term:x}" for term in terms)
    # This is ten times as fast as formatting each term.
    digits = struct.pack(f">{len(terms)}I", *terms).hex(" ", 4)
    return str(shard) + digits.replace(" ", f" {shard}")


def kind_word(shard: int, kind: int) -> str:
    return f"{shard}k{kind}"


def pieces_of(rank: int, shard: int, document: Document) -> Iterator[Piece]:
    terms = document.terms
    for number, start in enumerate(range(0, len(terms), PIECE_TERMS)):
        words = term_words(shard, terms[start : start + PIECE_TERMS])
        if number == 0:
            words += f" {kind_word(shard, document.kind)}"
        yield Piece(rank + number * NEXT_PIECE, words, document.time)


def add(tables: Tables, pieces: Sequence[Piece]) -> None:
    """Add pieces to the index, each after the earlier pieces of its message.

    Their messages were read in an earlier transaction. Pieces are skipped if the message has been
    deleted since, or if they are there already: from another process, or from before a crash.
    """
    t, state = tables.name, State.read(tables)
    new_ids = tables.execute(
        "SELECT json_group_array(value) FROM json_each(?)"
        f" CROSS JOIN {t}_messages m ON m.rank = value % {NEXT_PIECE}"
        f" CROSS JOIN {t}_conversations c ON c.log = m.log AND m.sequence >= c.floor"
        f" WHERE NOT EXISTS (SELECT 1 FROM {t}_terms WHERE id = value)",
        (json.dumps([piece.id for piece in pieces]),),
    ).get
    is_new = set(json.loads(new_ids)).__contains__
    if not (pieces := [piece for piece in pieces if is_new(piece.id)]):
        return
    tables.execute(
        f"INSERT INTO {t}_terms SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?)",
        (json.dumps(pieces),),
    )
    set_state(tables, size=state.size + sum(len(piece.words) for piece in pieces))
    _widen_times(tables, pieces)
    post(tables, state.live_table(tables), [piece.id for piece in pieces])
    if (copied := state.copied_through) is not None:
        # A rebuild is copying the pieces in the order of their ids, and has passed these.
        post(tables, state.spare_table(tables), [p.id for p in pieces if p.id <= copied])


def post(tables: Tables, search: str, piece_ids: Sequence[int]) -> None:
    """Add stored pieces to an FTS5 table, and do a share of the merging that this calls for."""
    if not piece_ids:
        return
    # FTS5 starts a new segment whenever a rowid does not rise, so a message's pieces are joined.
    tables.execute(
        f"INSERT INTO {search} (rowid, words)"
        f" SELECT p.id % {NEXT_PIECE}, group_concat(words, ' ') FROM json_each(?)"
        f" CROSS JOIN {tables.name}_terms p ON p.id = value GROUP BY 1 ORDER BY 1",
        (json.dumps(piece_ids),),
    )
    tables.execute(f"INSERT INTO {search} ({search}, rank) VALUES ('merge', {_MERGE_PAGES})")


def forget(tables: Tables, piece_ids: Sequence[int], size: int) -> None:
    """Delete pieces of this total size from the `terms` table. Their words stay in the index."""
    tables.execute(
        f"DELETE FROM {tables.name}_terms WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps(piece_ids),),
    )
    tables.execute(f"UPDATE {tables.name}_search_state SET size = size - ?", (size,))


def _widen_times(tables: Tables, pieces: Sequence[Piece]) -> None:
    times: dict[int, list[int]] = {}
    for piece in pieces:
        known = ALL_TIMES if piece.time is None else [piece.time]
        times.setdefault(piece.rank >> BLOCK_BITS, []).extend(known)
    tables.connection.executemany(
        f"INSERT INTO {tables.name}_times VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
        " SET earliest = min(earliest, excluded.earliest), latest = max(latest, excluded.latest)",
        [(block, min(each), max(each)) for block, each in times.items()],
    )
