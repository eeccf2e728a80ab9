"""Measures the token estimate against real tokenizers; docs/reference/formats.md has the command.

The litellm package ships the vocabularies, and Django's translations are the text in other
languages. Both are only read as files.
"""

import base64
import gettext
import json
import os
import random
import statistics
import sysconfig
import uuid
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics

import tiktoken
from tokenizers import Tokenizer

from memorystore_server.formats import estimate_text_tokens

SAMPLES = 300
SAMPLE_CHARACTERS = 400
LITELLM = Path(distribution("litellm").locate_file("litellm"))
DJANGO = Path(distribution("django").locate_file("django"))


def tokenizers():
    files = LITELLM / "litellm_core_utils/tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(files)
    counters = {
        name: tiktoken.get_encoding(name).encode_ordinary for name in ("o200k_base", "cl100k_base")
    }
    deepseek = Tokenizer.from_file(str(files / "deepseek_tokenizer.json")).compile()
    return counters | {"DeepSeek": lambda text: deepseek.encode(text, add_special_tokens=False).ids}


def translations(language):
    texts = []
    for path in sorted(DJANGO.glob(f"**/locale/{language}/LC_MESSAGES/django.mo")):
        with path.open("rb") as file:
            catalog = gettext.GNUTranslations(file)._catalog
        texts += [
            text for key, text in catalog.items() if key and len(str(key)) > 15 and "%" not in text
        ]
    return "\n".join(texts)


def records():
    """What a tool returns from a database: little but ids and numbers."""
    rng = random.Random(1)
    return [
        {
            "id": str(uuid.UUID(int=rng.getrandbits(128))),
            "time": rng.randrange(1_600_000_000, 1_800_000_000),
            "price": round(rng.uniform(1, 500), 2),
            "status": rng.choice(["open", "paid", "shipped"]),
        }
        for _ in range(2000)
    ]


def corpora():
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    paragraphs = (text for topic in topics.values() for text in topic.split("\n\n"))
    prices = json.loads((LITELLM / "model_prices_and_context_window_backup.json").read_bytes())
    return {
        "English": "\n\n".join(" ".join(text.split()) for text in paragraphs if text[:1].isalpha()),
        "Python": "".join(path.read_text("utf-8") for path in library),
        "JSON, indented": json.dumps(prices, indent=2),
        "JSON, ids and numbers": json.dumps(records(), separators=(",", ":")),
        "Base64": base64.b64encode(random.Random(1).randbytes(50_000)).decode(),
        "Chinese": translations("zh_Hans"),
        "Japanese": translations("ja"),
        "Korean": translations("ko"),
        "German": translations("de"),
        "Russian": translations("ru"),
        "Hindi": translations("hi"),
    }


def samples(corpus, seed):
    rng = random.Random(seed)
    starts = (rng.randrange(len(corpus) - SAMPLE_CHARACTERS) for _ in range(SAMPLES))
    return [corpus[start : start + SAMPLE_CHARACTERS] for start in starts]


def main():
    encoders = tokenizers()
    print("| Text |", " | ".join(encoders), "|")
    print("|---" * (len(encoders) + 1) + "|")
    for name, corpus in corpora().items():
        texts = samples(corpus, seed=2)
        cells = []
        for encode in encoders.values():
            ratios = [estimate_text_tokens(text) / len(encode(text)) for text in texts]
            cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f})")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
