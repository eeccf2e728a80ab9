"""Random histories of every write: the store, a plain model and a follower's copy stay equal."""

from copy import deepcopy
from itertools import count

from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memorystore.v1.conversation_pb2 import OVERFLOW_KEEP, OVERFLOW_TRIM
from memorystore.v1.message_pb2 import ChatMessage
from tests.conformance.harness import Follower
from tests.conformance.model import Model, numbered, starts_turn
from tests.support.api import (
    assistant,
    call,
    developer,
    refused,
    result,
    sequences,
    system,
    tool,
    user,
)

labels = count()


def labelled(build, *parts):
    return st.builds(lambda: build(*parts, id=str(next(labels))))


log_messages = st.one_of(
    labelled(user, "U"),
    labelled(assistant, "A"),
    labelled(user, "U"),
    labelled(assistant, call("c")),
    labelled(tool, result("c")),
    labelled(developer, "D"),
)
batches = st.lists(log_messages | labelled(system, "S"), max_size=8)
places = st.integers(0, 30)
# Half a second keeps expiry clear of the whole seconds that the clock moves by.
TTL = {"seconds": 100, "nanos": 500_000_000}

exists = precondition(lambda self: self.model)
has_messages = precondition(lambda self: self.model and self.model.log)


class History(RuleBasedStateMachine):
    def __init__(self, api):
        super().__init__()
        self.api, self.chat = api, api.chat()
        self.follower = Follower(self.chat)
        self.model = self.checked = None
        self.etags = [""]
        self.has_restarted = False

    def teardown(self):
        try:
            self.follower.assert_equal()
        finally:
            self.follower.close()

    def create(self):
        self.model = self.model or Model(self.api.clock.now)
        return self.model

    def stored(self, place):
        return self.model.log[place % len(self.model.log)].sequence

    @initialize(messages=st.lists(log_messages, min_size=6, max_size=12))
    def start(self, messages):
        self.append(messages)

    @rule(messages=batches)
    def append(self, messages):
        given = self.create().append(messages, self.api.clock.now) if messages else []
        assert self.chat.append(*messages).sequences == given

    @has_messages
    @rule(place=places, message=log_messages)
    def edit(self, place, message):
        sequence = self.stored(place)
        self.chat.edit(sequence, message)
        self.model.log[place % len(self.model.log)] = numbered(message, sequence)
        self.model.rewrite(sequence)

    @rule(messages=batches, after=st.none() | places)
    def replace(self, messages, after):
        if self.model:
            after = after if after is None else max(0, self.model.issued + 1 - after)
            self.model.rewind(after or 0)
            if after is None:
                self.model.system_message = ChatMessage()
        given = self.create().append(messages, self.api.clock.now) if messages else []
        assert self.chat.replace(*messages, after_sequence=after).sequences == given

    @exists
    @rule(count=st.integers(1, 12))
    def remove_oldest(self, count):
        assert self.chat.remove(oldest=count).removed_count == len(self.model.log[:count])
        del self.model.log[:count]

    @exists
    @rule(count=st.integers(1, 5))
    def remove_newest(self, count):
        removed = self.model.remove(sequences(self.model.log[-count:]))
        assert self.chat.remove(newest=count).removed_count == removed

    @has_messages
    @rule(chosen=st.lists(places, min_size=1, max_size=4))
    def remove_sequences(self, chosen):
        values = [*map(self.stored, chosen), chosen[0] + 1]
        assert self.chat.remove(*values).removed_count == self.model.remove(values)

    @exists
    @rule(what=st.sampled_from(["summary", "system_message", "log"]))
    def empty(self, what):
        removed = self.model.rewind(0) if what == "log" else 0
        assert self.chat.remove(**{what: True}).removed_count == removed
        if what == "system_message":
            self.model.system_message = ChatMessage()
        else:
            self.model.drop_summary()

    @has_messages
    @rule(place=places, age=st.integers(0, 3))
    def summarize(self, place, age):
        model, text = self.model, f"summary {next(labels)}"
        etag = self.etags[max(1, len(self.etags) - 1 - age)] or self.etags[-1]
        ends = [at for at in range(len(model.log)) if model.ends_turn(at)]
        at = ends[place % len(ends)] if ends and place % 4 < 3 else place % len(model.log)
        through = model.log[at].sequence
        if etag not in model.bases:
            with refused("ETAG_MISMATCH"):
                self.chat.summarize(through, text, base_etag=etag)
        elif through == model.summary_through or (through > model.summary_through and at in ends):
            self.chat.summarize(through, text, base_etag=etag)
            model.summary, model.summary_through = text, through
        else:
            with refused("INVALID_FIELD"):
                self.chat.summarize(through, text, base_etag=etag)

    @rule(
        capacity=st.integers(1, 8),
        trim_count=st.integers(1, 4),
        overflow=st.sampled_from([OVERFLOW_TRIM, OVERFLOW_KEEP]),
        ttl=st.sampled_from([{}, TTL]),
    )
    def configure(self, **settings):
        self.chat.update(settings=settings)
        model = self.create()
        model.capacity, model.trim_count = settings["capacity"], settings["trim_count"]
        model.trims = settings["overflow"] == OVERFLOW_TRIM
        model.ttl = 100.5 if settings["ttl"] else 0

    @has_messages
    @rule(place=st.none() | places)
    def go_on_in_a_fork(self, place):
        model = self.model
        through = model.issued if place is None else self.stored(place) - place % 2
        self.chat = self.chat.fork(through_sequence=None if place is None else through)
        model.rewind(through)
        model.bases.clear()
        model.issued = max([model.summary_through, *sequences(model.log)])
        model.last_message_time = self.api.clock.now
        self.checked = None
        self.follower.close()
        self.follower = Follower(self.chat)

    @exists
    @rule()
    def delete(self):
        assert self.chat.delete().removed_count == len(self.model.log)
        self.model = None

    @rule(sweep=st.booleans())
    def wait_a_minute(self, sweep):
        self.api.clock.advance(60)
        if sweep:
            self.api.server.sweep()

    @precondition(lambda self: not self.has_restarted)
    @rule()
    def restart(self):
        self.has_restarted = True
        self.follower.close()
        self.api.restart()
        self.follower.connect()

    @rule(take=st.booleans())
    def reconnect(self, take):
        self.follower.connect()
        if take:
            self.follower.take()

    @rule()
    def follow(self):
        self.follower.assert_equal()

    @invariant()
    def the_store_equals_the_model(self):
        model = self.model
        if model and model.ttl and model.last_message_time + model.ttl < self.api.clock.now:
            model = self.model = None
        page = self.chat.page(page_size=1000)
        state, expected = page.conversation, model or Model(0)
        assert [numbered(message, message.sequence) for message in page.messages] == expected.log
        assert numbered(page.system_message, 0) == expected.system_message
        assert page.summary.text == expected.summary
        assert page.summary.through_sequence == expected.summary_through
        assert state.message_count == len(expected.log)
        assert state.is_full == (len(expected.unsummarized) >= expected.capacity)
        assert state.first_sequence == min(sequences(expected.log), default=0)
        assert state.last_sequence == max(sequences(expected.log), default=0)
        assert state.last_message_time.seconds == expected.last_message_time
        self.check_etag(state.etag)

        window = self.chat.window(max_messages=1)
        openers = [message for message in expected.unsummarized if starts_turn(message)]
        assert sequences(filter(starts_turn, window.messages)) == sequences(openers[-1:])
        shown = set(sequences(window.messages)) - {0}
        assert window.omitted_count == len(expected.unsummarized) - len(shown)

    def check_etag(self, etag):
        assert bool(etag) == bool(self.model)
        if self.model == self.checked:
            assert etag == self.etags[-1]
            return
        assert not etag or etag not in self.etags
        self.etags.append(etag)
        self.checked = deepcopy(self.model)
        if self.model:
            self.model.bases.append(etag)


def test_random_histories(api, seeded, monkeypatch):
    # So that short logs are followed in several events, and their rows are left to the purge.
    monkeypatch.setattr("memorystore_server.operations.watch._EVENT_MESSAGES", 3)
    monkeypatch.setattr("memorystore_server.store.draft._MOST_ROWS_ERASED", 4)
    run_state_machine_as_test(lambda: History(api), settings=seeded(25, stateful_step_count=30))
