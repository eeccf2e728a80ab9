"""Keeps a window within the rules that hold for a Converse request as a whole.

Each message may have been accepted in its day, and their sum be refused: files and cache points
pile up, a document's name recurs, or a citation's source has left the window.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ..history import Entry, History
from ..jsontext import Object, as_object, as_objects, as_text, quote
from .blocks import Block, Draft, array_of, kinds_of, text_block
from .files import MOST_NAME_CHARACTERS, allowed_name, read_file
from .models import rules_for
from .reading import texts_in

_MOST_CACHE_POINTS = 4
# The fields by which a citation's location counts its source among the request's blocks of a kind.
_SOURCE_INDEXES = {"documentIndex": "document", "searchResultIndex": "searchResult"}


def _kinds(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield the kind of each block, and of those in tool results."""
    for block in blocks:
        yield block.kind
        if block.kind == "toolResult":
            for each in as_objects(block.fields.get("content")):
                yield from kinds_of(each)


def _change_files(drafts: list[Draft], change: Callable[[Block, Entry], Block]) -> None:
    """Pass each image and document through `change`, oldest first, also those in tool results."""
    kinds = {"image", "document"}

    def visit(block: Block, entry: Entry) -> Block:
        if block.kind in kinds:
            return change(block, entry)
        if kinds.isdisjoint(_kinds([block])):
            return block
        stored = block.inner()
        changed = [change(each, entry) if each.kind in kinds else each for each in stored]
        return block if changed == stored else block.edited(content=array_of(changed))

    for draft in drafts:
        draft.blocks = [visit(block, draft.entry) for block in draft.blocks]


def limit_files(drafts: list[Draft], history: History) -> None:
    """Replace the oldest images and documents, if there are more than a request may hold."""
    rules = rules_for(history)
    counts = Counter(kind for draft in drafts for kind in _kinds(draft.blocks))
    extra_documents = max(0, counts["document"] - rules.most_documents)
    extra_files = counts["image"] + counts["document"] - extra_documents - rules.most_files

    def change(block: Block, entry: Entry) -> Block:
        nonlocal extra_documents, extra_files
        if block.kind == "document" and extra_documents:
            extra_documents -= 1
        elif extra_files > 0:
            extra_files -= 1
        else:
            return block
        file = read_file(block.kind, block.fields).media
        text = file.data.decode(errors="replace") if file.mime_type.startswith("text/") else ""
        if text.strip():
            history.note_adapted(entry, "a text file became text, of too many files in a request")
            return text_block(text)
        history.note_left_out(entry, "an older image or document, of too many in a request")
        return text_block(f"[{block.kind} left out]")

    if extra_documents or extra_files > 0:
        _change_files(drafts, change)


def name_documents(drafts: list[Draft], history: History) -> None:
    """Give each document an allowed name that no earlier one has: "report", "report (2)"."""
    taken: set[str] = set()
    repeats: Counter[str] = Counter()

    def change(block: Block, entry: Entry) -> Block:
        if block.kind != "document":
            return block
        name = first_choice = allowed_name(as_text(block.fields.get("name")))
        while name.lower() in taken:
            repeats[first_choice] += 1
            number = f" ({repeats[first_choice] + 1})"
            name = first_choice[: MOST_NAME_CHARACTERS - len(number)].rstrip() + number
        taken.add(name.lower())
        if name == block.fields.get("name"):
            return block
        history.note_adapted(entry, "a document's name was repeated or not allowed, and changed")
        return block.edited(name=quote(name))

    _change_files(drafts, change)


def drop_citations_without_source(drafts: list[Draft], history: History) -> None:
    """Send cited text as plain text if a citation names a source that no earlier block can be."""
    sources: Counter[str] = Counter()

    def has_source(citation: Object) -> bool:
        return all(
            index < sources[kind]
            for place in as_object(citation.get("location")).values()
            for key, kind in _SOURCE_INDEXES.items()
            if isinstance(index := as_object(place).get(key), int)
        )

    for draft in drafts:
        for at, block in enumerate(draft.blocks):
            sources.update(_kinds([block]))
            if block.kind == "citationsContent" and not all(
                map(has_source, as_objects(block.fields.get("citations")))
            ):
                how = "citations were removed, because the window lacks their source"
                history.note_adapted(draft.entry, how)
                draft.blocks[at] = text_block("".join(texts_in(block.fields)))


def limit_cache_points(system: list[Draft], messages: list[list[Draft]], history: History) -> None:
    """Remove cache points until the rules hold. The system message's stay, and then the newest.

    A request may have four, and none for an hour after one for five minutes.
    """
    points: list[tuple[Draft, Block]] = []
    allowed: list[tuple[Draft, Block]] = []
    for drafts in [system, *messages]:
        previous = None
        for draft in drafts:
            for block in draft.blocks:
                if block.kind == "cachePoint":
                    points.append((draft, block))
                    if rules_for(history).takes_cache_points and _may_be_cached(previous):
                        allowed.append((draft, block))
                previous = block
    is_long = [block.fields.get("ttl") == "1h" for _, block in allowed]
    last_long = max((at for at, long in enumerate(is_long) if long), default=0)
    allowed = [point for at, point in enumerate(allowed) if at >= last_long or is_long[at]]
    allowed.sort(key=lambda point: point[0] in system)
    kept = {block for _, block in allowed[-_MOST_CACHE_POINTS:]}
    for draft in dict.fromkeys(draft for draft, block in points if block not in kept):
        draft.blocks = [each for each in draft.blocks if each.kind != "cachePoint" or each in kept]
        history.note_adapted(draft.entry, "a cache point was removed, of too many or out of place")


def _may_be_cached(block: Block | None) -> bool:
    """Tell whether a cache point may follow a block, or start a message if the block is None."""
    if block is None or block.kind in ("cachePoint", "reasoningContent", "video"):
        return False
    return block.kind != "document" or block.fields.get("format") == "pdf"
