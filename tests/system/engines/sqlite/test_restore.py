"""A store that is put back to an older copy of its file gives its sequences out again."""

import shutil

import pytest

from tests.conformance.harness import Follower, Served
from tests.support.api import refused, turns, user


@pytest.mark.parametrize("written_since", [0, 1, 2, 3])
def test_what_was_seen_of_the_lost_future_is_not_taken_for_the_present(db, written_since):
    with Served(db=db) as api:
        chat = api.chat(*turns(1))
        saved = chat.get().etag
        api.stop()
        shutil.copy(db, db + ".backup")
        api.restart()
        lost = [chat.append(user("the same words")).conversation.etag for _ in range(2)]
        follower = Follower(chat)
        follower.catch_up()
        follower.close()

        api.stop()
        shutil.copy(db + ".backup", db)
        api.restart()
        assert chat.get().etag == saved
        for _ in range(written_since):
            assert chat.append(user("the same words")).conversation.etag not in lost
        for etag in lost:
            with refused("ETAG_MISMATCH"):
                chat.append(user("x"), expected_etag=etag)
            with refused("ETAG_MISMATCH"):
                chat.summarize(2, base_etag=etag)
        follower.connect()
        assert follower.take().is_snapshot
        follower.assert_equal()
        follower.connect(after_etag=saved)
        assert not follower.take().is_snapshot
        follower.close()


def test_a_follower_gets_back_what_the_lost_future_had_trimmed(db):
    with Served(db=db) as api:
        chat = api.chat(*turns(2))
        api.stop()
        shutil.copy(db, db + ".backup")
        api.restart()
        chat.remove(oldest=2)
        follower = Follower(chat)
        follower.catch_up()
        follower.close()

        api.stop()
        shutil.copy(db + ".backup", db)
        api.restart()
        follower.connect()
        follower.assert_equal()
        assert len(follower.messages) == 4
        follower.close()
