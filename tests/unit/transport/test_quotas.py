import pytest

from memorystore_server.transport.quotas import Rate


@pytest.mark.parametrize("per_second", [1, 3, 7, 1000])
def test_a_bucket_holds_one_seconds_calls_and_says_when_the_next_may_come(per_second):
    rate, now = Rate(per_second), 12345.678
    for _ in range(per_second):
        assert rate.seconds_to_wait("ann", now) == 0
        rate.spend("ann", now)
    wait = rate.seconds_to_wait("ann", now)
    assert wait == pytest.approx(1 / per_second, abs=1e-6)
    assert rate.seconds_to_wait("bob", now) == 0
    assert rate.seconds_to_wait("ann", now + wait) == 0


def test_callers_who_have_gone_are_forgotten():
    rate = Rate(10)
    for second in range(1000):
        rate.spend(f"user {second}", second)
    assert list(rate._full_at) == ["user 999"]
