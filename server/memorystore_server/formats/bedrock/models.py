"""What the models behind the Converse API take, where they differ.

A request's history does not say which model gets it, but `WindowOptions.provider` can name the
model's maker. If it names none, stored JSON that some model takes is trusted to suit the caller's
model, and what is written from parts is what both Claude and Nova take.
"""

from dataclasses import dataclass

from ..compatible import ANTHROPIC, META, MISTRAL
from ..history import History


@dataclass(frozen=True)
class ModelRules:
    # The kinds of media that the model reads, and those of them that a tool result may hold.
    media: tuple[str, ...] = ("image", "document", "video", "audio")
    media_in_results: tuple[str, ...] = ("image", "document")
    reads_s3: bool = True
    # The kinds of block that may not share a message with tool results.
    not_beside_results: tuple[str, ...] = ("document", "video", "audio")
    # Calls may share their message with nothing else, and the same holds for results.
    isolates_tools: bool = False
    takes_cache_points: bool = True
    # The most images and documents in one request, and the most documents among them.
    most_files: int = 20
    most_documents: int = 5


_USUAL = ModelRules()
_BY_PROVIDER = {
    ANTHROPIC: ModelRules(media=("image", "document"), reads_s3=False, most_files=100),
    META: ModelRules(media=("image", "document"), isolates_tools=True, takes_cache_points=False),
    MISTRAL: ModelRules(
        media=("image", "document", "audio"),
        media_in_results=("document",),
        isolates_tools=True,
        takes_cache_points=False,
    ),
}


def rules_for(history: History) -> ModelRules:
    return _BY_PROVIDER.get(history.provider, _USUAL)
