"""Keeps the OpenAI Agents SDK from merging tool calls that share an id.

Some models number their calls anew in each response, so a log can hold `call_0` many times. The SDK
takes items with one id for copies of each other, and shows the model only the last.
"""

import itertools
from typing import Any

Item = dict[str, Any]


def separate_calls(items: list[Any]) -> None:
    """Give a new id to each answered call that reuses one, and to its output.

    A call and an output that both equal earlier ones really are copies, and get the same id.
    """
    taken = {item["call_id"] for item in items if isinstance(item.get("call_id"), str)}
    waiting: dict[tuple[str, str], list[Item]] = {}
    uses: dict[str, list[tuple[tuple[Item, Item], str]]] = {}
    for item in items:
        call_id, kind = item.get("call_id"), str(item.get("type"))
        if not isinstance(call_id, str):
            continue
        if not kind.endswith("_output"):
            waiting.setdefault((kind, call_id), []).append(item)
        elif calls := waiting.get((kind.removesuffix("_output"), call_id)):
            call = calls.pop()
            pair, earlier = (dict(call), dict(item)), uses.setdefault(call_id, [])
            new_id = next((given for other, given in earlier if other == pair), None)
            if new_id is None:
                names = (f"{call_id}_{number}" for number in itertools.count(len(earlier) + 1))
                new_id = next(name for name in names if name not in taken) if earlier else call_id
                taken.add(new_id)
                earlier.append((pair, new_id))
            call["call_id"] = item["call_id"] = new_id
