"""Repairs the native JSON in a window for Anthropic, which refuses some of what it has written.

A stored message can be unfit by itself, as when a response was cut off after its thinking. It can
also depend on another that the window lacks: the result of a tool that Anthropic runs itself needs
that tool's call, and a citation needs its source.
"""

from collections.abc import Callable, Iterator

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Media

from .. import media
from ..history import Entry, History
from ..jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    elements,
    json_array,
    members,
    quote,
)

THINKING_BLOCKS = ("thinking", "redacted_thinking")
# For each type of block that can be cited, the fields of a citation with its number and its title.
_SOURCE_FIELDS = {
    "document": ("document_index", "document_title"),
    "search_result": ("search_result_index", "title"),
}

# Gets a block, parsed and as JSON text, and returns its new text, or None to remove it.
_BlockEdit = Callable[[Object, str], str | None]


def stored_blocks(item: Object, text: str) -> Iterator[tuple[Object, str]]:
    """Yield each content block, parsed and as JSON text. String content counts as one block."""
    content = item.get("content")
    if isinstance(content, str):
        written = f'{{"type":"text","text":{members(text)["content"]}}}'
        yield {"type": "text", "text": content}, written
    elif isinstance(content, list):
        yield from zip(as_objects(content), elements(members(text)["content"]), strict=True)


def is_plain(entry: Entry) -> bool:
    """Tell whether an entry is one text of the user or the model, which needs no repair."""
    text = entry.plain_text()
    if not entry.native:
        return text is not None
    is_string = entry.item.get("content") == text and entry.item.get("role") != "system"
    return is_string and bool(text and not text.isspace())


def repair_native(history: History) -> None:
    """Change the entries of a window so that Anthropic takes their native JSON."""
    follows_user = False
    for entry in history.entries:
        if entry.native and entry.item.get("role") in ("user", "assistant", "system"):
            if why := _reason_to_rebuild(entry, follows_user):
                history.rebuild(entry, why)
            elif not entry.item.get("content") or _has_blank_text(entry.item):
                blocks = _without_blank_text(entry.item, entry.native)
                _set_blocks(entry, history, blocks, "blank text was removed, or joined to the next")
        # Instructions count as the user's: they are either sent so, or follow the user's message.
        follows_user = entry.role != ROLE_ASSISTANT
    if any(isinstance(entry.item.get("content"), list) for entry in history.entries):
        _drop_unpaired_hosted_blocks(history)
        _drop_citations_without_source(history)


def _blocks(entry: Entry) -> list[Object]:
    return as_objects(entry.item.get("content")) if entry.native else []


def _edit_blocks(entry: Entry, history: History, change: _BlockEdit, how: str) -> None:
    rest = [new for pair in stored_blocks(entry.item, entry.native) if (new := change(*pair))]
    _set_blocks(entry, history, rest, how)


def _set_blocks(entry: Entry, history: History, blocks: list[str], how: str) -> None:
    """Replace the blocks of an entry. If there are none, drop its native JSON."""
    if blocks:
        history.amend(entry, edit(entry.native, content=json_array(blocks)), how)
    else:
        entry.native = ""
        history.note_adapted(entry, how)


def _reason_to_rebuild(entry: Entry, follows_user: bool) -> str | None:
    if entry.item["role"] == "system" and not follows_user:
        return "a system message in `messages` must follow the user's"
    files = [content for content in entry.content if isinstance(content, Media)]
    for result in entry.results:
        parts = result.stored.parts
        files += [part.media for part in parts if part.HasField("media")]
        if result.stored.is_error and not (parts and all(part.text.strip() for part in parts)):
            return "a failed tool's result must be text"
    if any(map(media.is_mislabelled, files)):
        return "an image is not of the type that it states"
    uses = (block for block in _blocks(entry) if block.get("type") == "tool_use")
    if entry.calls and not all(isinstance(block.get("input"), dict) for block in uses):
        return "a call's input must be an object"
    return None


def _is_blank(block: Object) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def _has_blank_text(item: Object) -> bool:
    if isinstance(item["content"], str):
        return not item["content"].strip()
    blocks = as_objects(item["content"])
    return any(
        _is_blank(block) or any(map(_is_blank, as_objects(block.get("content"))))
        for block in blocks
    )


def _without_blank_text(holder: Object, text: str) -> list[str]:
    """Return the blocks of a message or a result, with each blank joined to the text after it."""
    kept, blanks = [], list[str]()
    for block, written in stored_blocks(holder, text):
        if _is_blank(block):
            blanks.append(as_text(block.get("text")))
            continue
        if any(blanks) and block.get("type") == "text":
            written = edit(written, text=quote("".join(blanks) + block["text"]))
        elif any(map(_is_blank, as_objects(block.get("content")))):
            written = edit(written, content=json_array(_without_blank_text(block, written)))
        kept.append(written)
        blanks.clear()
    return kept


def _hosted_id(block: Object) -> str | None:
    """Return the id in the call or the result of a tool that Anthropic runs, such as web search."""
    kind = as_text(block.get("type"))
    if kind.endswith("_tool_use"):
        return as_text(block.get("id"))
    return as_text(block.get("tool_use_id")) if kind.endswith("_tool_result") else None


def _drop_unpaired_hosted_blocks(history: History) -> None:
    """Remove a hosted tool's result without its call, and a call that has been given up.

    A call may await its result while its turn goes on, as after a response that was paused.
    """
    calls, answered, abandoned = set(), set(), set()
    waiting: set[str] = set()
    for entry in history.entries:
        if entry.role != ROLE_ASSISTANT and not entry.results:
            abandoned |= waiting
            waiting.clear()
        for block in _blocks(entry):
            if (id := _hosted_id(block)) is None:
                continue
            if block["type"].endswith("_use"):
                calls.add(id)
                waiting.add(id)
            elif id in calls:
                answered.add(id)
                waiting.discard(id)
    kept = {None} | calls - (abandoned - answered)
    for entry in history.entries:
        if any(_hosted_id(block) not in kept for block in _blocks(entry)):
            how = "a hosted tool's call or result was removed, because the window lacks the other"
            _edit_blocks(
                entry, history, lambda block, text: text if _hosted_id(block) in kept else None, how
            )


def _drop_citations_without_source(history: History) -> None:
    """Remove the citations of a text if one names a source that no earlier block can be.

    A citation counts its source from the start of the request. When an older source has left the
    window, that number leads to none, or to one with another title.
    """
    titles: dict[str, list[str]] = {kind: [] for kind in _SOURCE_FIELDS}
    searched_urls: set[str] = set()

    def has_source(citation: Object) -> bool:
        if citation.get("type") == "web_search_result_location":
            return as_text(citation.get("url")) in searched_urls
        for kind, (index_key, title_key) in _SOURCE_FIELDS.items():
            if isinstance(index := citation.get(index_key), int):
                title = as_text(citation.get(title_key))
                return 0 <= index < len(titles[kind]) and title in ("", titles[kind][index])
        return True

    def is_sound(block: Object) -> bool:
        return all(map(has_source, as_objects(block.get("citations"))))

    for entry in history.entries:
        blocks = _blocks(entry)
        if not entry.native:
            files = (each for each in entry.content if isinstance(each, Media))
            titles["document"] += (
                f.name for f in files if not media.type_of(f).startswith("image/")
            )
        for block in _nested(blocks):
            if (kind := as_text(block.get("type"))) in titles:
                titles[kind].append(as_text(block.get("title")))
            elif kind == "web_search_result":
                searched_urls.add(as_text(block.get("url")))
        if not all(map(is_sound, blocks)):
            _edit_blocks(
                entry,
                history,
                lambda block, text: text if is_sound(block) else edit(text, citations=None),
                "citations were removed, because the window lacks their source",
            )


def _nested(blocks: list[Object]) -> Iterator[Object]:
    for block in blocks:
        yield block
        if (content := block.get("content")) and not isinstance(content, str):
            yield from _nested(as_objects(content) or [as_object(content)])


def drop_final_thinking(history: History) -> None:
    """Remove thinking that ends a response, as it does when the model was interrupted."""
    for group in history.grouped(history.entries):
        if group[0].role != ROLE_ASSISTANT or any(entry.calls for entry in group):
            continue
        # Anthropic joins consecutive messages of the model, so only the end of the last counts.
        for entry in reversed(group):
            if _drop_thinking_at_end(entry, history):
                history.note_left_out(entry, "thinking that nothing follows")
            if entry.native or any(as_text(content).strip() for content in entry.content):
                break


def _drop_thinking_at_end(entry: Entry, history: History) -> bool:
    if entry.native:
        blocks = _blocks(entry)
        if not blocks or blocks[-1].get("type") not in THINKING_BLOCKS:
            return False
        pairs = list(stored_blocks(entry.item, entry.native))
        while pairs and pairs[-1][0].get("type") in THINKING_BLOCKS:
            pairs.pop()
        if pairs:
            rest = json_array(text for _, text in pairs)
            history.amend(entry, edit(entry.native, content=rest), "its last block was removed")
            return True
        entry.native = ""
    # Of the parts that a message of the model can hold, only text will be written after thinking.
    end = len(entry.content)
    while end and not as_text(entry.content[end - 1]).strip():
        end -= 1
    final = entry.content[end:]
    entry.content[end:] = [each for each in final if isinstance(each, str | Media)]
    return len(entry.content) < end + len(final)
