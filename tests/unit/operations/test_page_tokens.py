import base64

import pytest

from memorystore_server.errors import StoreError
from memorystore_server.operations.pages import PageTokens


def test_every_damaged_or_truncated_token_is_refused():
    tokens = PageTokens("<q16s", "ada")
    token = tokens.make(7, b"x" * 16)
    assert tokens.read(token) == (7, b"x" * 16)
    data = base64.urlsafe_b64decode(token)
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            with pytest.raises(StoreError, match="page_token"):
                tokens.read(base64.urlsafe_b64encode(damaged).decode())
