"""Stand-ins for the providers, written without using the code under test.

Each format has a module here, named like the format with `_` for `.`, which holds:

- `Speaker`, which generates the provider's messages; see `common.BaseSpeaker`.
- `SECRET`, the reasoning signature in those messages, which no other provider may get.
- `check`, which validates a request against the types of the provider's SDK, and then asserts the
  rules that types cannot express, such as that a tool result follows its call.
"""

import importlib
import json


def stand_in(format):
    return importlib.import_module(f"{__name__}.{format.replace('.', '_')}")


def accepted(format, rendered_json):
    """Assert that the provider would accept a rendered request, and return the request parsed.

    The newest tool calls may lack results, because a window can end with calls that are pending.
    """
    request = json.loads(rendered_json)
    # Encode the request as the SDKs do, which fails on NaN and on lone surrogates.
    json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    stand_in(format).check(request)
    return request
