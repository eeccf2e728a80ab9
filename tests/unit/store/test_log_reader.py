"""`check_rows` notices every loss that a head can reveal, and never suspects a sound log."""

from itertools import combinations, product

import pytest

from memorystore_server import Config
from memorystore_server.engines.protocol import Span
from memorystore_server.errors import DataDamaged
from memorystore_server.model.head import Head
from memorystore_server.model.policy import Policy
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.model.storage_pb2 import HeadData
from memorystore_server.store.log_reader import check_rows
from tests.support.heads import new_head

DEFAULTS = Policy.default(Config())
LOGS = [log for count in range(1, 6) for log in combinations(range(1, 6), count)]


def head_of(log):
    data = HeadData(epoch=1, message_count=len(log), last_sequence=log[-1])
    return Head(new_head(floor=log[0], data=data.SerializeToString()), DEFAULTS)


def read(log, span):
    ordered = sorted(log, reverse=span.newest_first)
    rows = [(at, bytes(HEADER_BYTES)) for at in ordered if span.after < at <= span.through]
    return rows[: min(span.limit, span.max_bytes // HEADER_BYTES)]


def test_no_read_of_a_sound_log_is_refused():
    sizes = HEADER_BYTES, 9 * HEADER_BYTES
    spans = [Span(*each) for each in product(range(6), range(7), (0, 2, 9), sizes, (False, True))]
    for log in LOGS:
        head = head_of(log)
        for span in spans:
            check_rows(head, span, read(log, span))


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_read_of_the_whole_log_notices_any_lost_row(newest_first):
    span = Span(0, 9, 9, 1000, newest_first)
    for log in LOGS:
        for lost in log:
            with pytest.raises(DataDamaged):
                check_rows(head_of(log), span, read(set(log) - {lost}, span))
