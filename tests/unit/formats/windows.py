"""Short ways to store and render messages without a server."""

from memorystore import ContextWindow, Role, native
from memorystore.v1.window_pb2 import NoteCode
from memorystore_server.formats import complete, render_window


def stored(format, item, role=None):
    message = native(format, item)
    message.role = role or Role.ROLE_UNSPECIFIED
    complete(message)
    return message


def window_of(format, *messages, filtered=(), **fields):
    window = ContextWindow(messages=messages, **fields)
    for place, message in enumerate(window.messages, 1):
        message.sequence = message.sequence or place
        if message.HasField("native"):
            complete(message)
    render_window(format, window, filtered)
    return window


def notes_of(window):
    """Such as {("ADAPTED", 2)}."""
    name = NoteCode.Name
    return {(name(note.code).removeprefix("NOTE_CODE_"), note.sequence) for note in window.notes}
