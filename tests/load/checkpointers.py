"""MemoryStore's LangGraph checkpointer beside LangGraph's own, for SQLite and for PostgreSQL.

Each keeps one thread of a chat graph. The thread grows in stages, and after each stage the saver
is closed and its size is read.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import psycopg
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from psycopg.conninfo import make_conninfo

from memorystore import Client
from memorystore.adapters.langgraph import MemoryStoreSaver
from tests.load import report, seed, targets
from tests.load.relay import relay
from tests.support.databases import launch
from tests.support.stores import new_table_name

STAGES = 50, 100, 200, 400  # The thread's length in turns, each time that its size is read.
TIMED_AFTER = 200
WARM_UP_TURNS, TIMED_TURNS = 3, 60
COUNTED_TURNS = 40  # The bytes sent are a mean over this many turns at the end of a stage.
MESSAGE_BYTES = 512
THREAD = {"configurable": {"thread_id": "bench-langgraph"}}


def bench(run):
    with (
        tempfile.TemporaryDirectory(dir=run.data) as directory,
        launch("postgres") as database,
        _own_schema(database.url) as url,
    ):
        ours = OnMemoryStore(Path(directory, "memorystore.db"))
        others = [OnSqlite(Path(directory, "checkpoints.db")), OnPostgres(url)]
        subjects = [ours, *others]
        for turns in STAGES:
            for subject in subjects:
                subject.grow_to(turns)
            if turns == TIMED_AFTER:
                seconds = _median_turns(subjects)
    _print_tables(subjects, seconds)
    _print_goals(ours, others, seconds)


class Subject:
    """A saver, and what has been measured of it at each stage."""

    def __init__(self):
        self.turns = 0
        self.stored = {}
        self.sent = {}

    def opened(self, route):
        """Return a context for the saver. It reaches its server at `route(host, port)`."""
        raise NotImplementedError

    def bytes_on_disk(self):
        raise NotImplementedError

    def take_turn(self, graph):
        state = graph.invoke({"messages": [HumanMessage(_text(2 * self.turns))]}, THREAD)
        self.turns += 1
        if len(state["messages"]) != 2 * self.turns:
            raise RuntimeError(f"{self.name} has the wrong messages after {self.turns} turns")

    def grow_to(self, turns):
        sent = []
        with self.opened(lambda *server: relay(*server, sent.append)) as saver:
            graph = _graph(saver)
            while self.turns < turns - COUNTED_TURNS:
                self.take_turn(graph)
            sent.clear()
            while self.turns < turns:
                self.take_turn(graph)
            self.sent[turns] = sum(sent) / COUNTED_TURNS
        self.stored[turns] = self.bytes_on_disk()


class InFiles(Subject):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def bytes_on_disk(self):
        return sum(file.stat().st_size for file in self.path.parent.glob(f"{self.path.name}*"))


class OnMemoryStore(InFiles):
    name = "MemoryStoreSaver"

    def __init__(self, path):
        super().__init__(path)
        self.reserved = {}

    def grow_to(self, turns):
        super().grow_to(turns)
        self.reserved[turns] = Path(f"{self.path}-reserve").stat().st_size

    @contextmanager
    def opened(self, route):
        with targets.memorystore(self.path) as server:
            with (
                route(*server.address.split(":")) as (host, port),
                Client(f"{host}:{port}") as client,
            ):
                yield MemoryStoreSaver(client)
            server.settle()  # The size includes the whole search index.


class OnSqlite(InFiles):
    name = "SqliteSaver"

    def opened(self, route):
        return SqliteSaver.from_conn_string(str(self.path))


class OnPostgres(Subject):
    name = "PostgresSaver"

    def __init__(self, url):
        super().__init__()
        self.url = url
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            self.server = saver.conn.info.host, saver.conn.info.port

    @contextmanager
    def opened(self, route):
        with (
            route(*self.server) as (host, port),
            PostgresSaver.from_conn_string(make_conninfo(self.url, host=host, port=port)) as saver,
        ):
            yield saver

    def bytes_on_disk(self):
        query = """
            SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
            WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace
        """
        with psycopg.connect(self.url) as connection:
            return connection.execute(query).fetchone()[0]


@contextmanager
def _own_schema(url):
    """Yield a connection string for an empty schema, since the database may hold other tables."""
    schema = new_table_name()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield make_conninfo(url, options=f"-c search_path={schema}")
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def _text(number):
    """Return the text of a thread's message. No two messages share a passage."""
    return " ".join(each.parts[0].text for each in seed.messages_of(number, 2))[:MESSAGE_BYTES]


def _graph(saver):
    def reply(state):
        return {"messages": [AIMessage(_text(len(state["messages"])))]}

    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    return builder.compile(checkpointer=saver)


def _median_turns(subjects):
    """Time turns with no relay in the way. The savers alternate, and each goes first as often."""
    seconds = {subject: [] for subject in subjects}
    with ExitStack() as stack:
        graphs = {
            subject: _graph(stack.enter_context(subject.opened(lambda *at: nullcontext(at))))
            for subject in subjects
        }
        for number in range(WARM_UP_TURNS + TIMED_TURNS):
            first = number % len(subjects)
            for subject in subjects[first:] + subjects[:first]:
                started = time.perf_counter()
                subject.take_turn(graphs[subject])
                seconds[subject].append(time.perf_counter() - started)
    return {subject: statistics.median(each[WARM_UP_TURNS:]) for subject, each in seconds.items()}


def _print_tables(subjects, seconds):
    report.heading("MB on disk, at 1 KB of text a turn", ["Saver", *(f"{n} turns" for n in STAGES)])
    for subject in subjects:
        report.row(subject.name, *(f"{subject.stored[n] / 1e6:,.2f}" for n in STAGES))
        if isinstance(subject, OnMemoryStore):
            reserved = (f"{subject.reserved[n] / 1e6:,.2f}" for n in STAGES)
            report.row("of which the `-reserve` file", *reserved)

    spans = [f"Turns {n - COUNTED_TURNS + 1} to {n}" for n in STAGES]
    report.heading("Bytes that a turn sends to the server", ["Saver", *spans])
    for subject in subjects:
        if any(subject.sent.values()):
            report.row(subject.name, *(f"{subject.sent[n]:,.0f}" for n in STAGES))

    first, last = TIMED_AFTER + WARM_UP_TURNS + 1, TIMED_AFTER + WARM_UP_TURNS + TIMED_TURNS
    columns = ["Saver", "Median ms", f"/ {subjects[0].name}'s"]
    report.heading(f"Time of a turn, over turns {first} to {last}", columns)
    for subject, median in seconds.items():
        report.row(subject.name, f"{median * 1000:.1f}", f"{median / seconds[subjects[0]]:.2f}")


def _print_goals(ours, others, seconds):
    report.goals(f"Goals for {ours.name}")
    report.at_most("MB on disk at 200 turns", ours.stored[200] / 1e6, 4)
    report.at_most("the same without the reserve", (ours.stored[200] - ours.reserved[200]) / 1e6, 4)
    report.at_most("bytes on disk at 400 turns / at 200", ours.stored[400] / ours.stored[200], 2.3)
    for turns in 200, 400:
        # The margin is for step numbers and versions, which take more bytes as they count up.
        what = f"bytes that a turn sends at {turns} turns / at 50"
        report.at_most(what, ours.sent[turns] / ours.sent[50], 1.05)
    for other in others:
        report.at_most(f"time of a turn / {other.name}'s", seconds[ours] / seconds[other], 1)
