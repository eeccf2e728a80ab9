"""The obvious design: a thread pool, JSON rows, and one durable transaction for each call.

It remembers request ids, and has none of the other rules. Usage: baseline HOST:PORT FILE
"""

import gc
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import apsw
import grpc
from google.protobuf import json_format

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1 import memory_store_pb2_grpc as stubs
from memorystore_server.transport.grpc.reflection import enable_reflection

THREADS = 16
SCHEMA = """
CREATE TABLE IF NOT EXISTS messages (conversation TEXT, sequence INTEGER, json TEXT);
CREATE UNIQUE INDEX IF NOT EXISTS by_sequence ON messages (conversation, sequence);
CREATE TABLE IF NOT EXISTS requests (id TEXT PRIMARY KEY);
"""


def connect(path):
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(30_000)
    connection.pragma("journal_mode", "WAL")
    connection.pragma("synchronous", "FULL")
    connection.execute(SCHEMA)
    return connection


def as_json(message):
    return json.dumps(json_format.MessageToDict(message))


class Baseline(stubs.MemoryStoreServicer):
    def __init__(self, path):
        self.path = path
        self.local = threading.local()

    @property
    def db(self):
        if not hasattr(self.local, "db"):
            self.local.db = connect(self.path)
        return self.local.db

    def AppendMessages(self, request, context):
        db, id, response = self.db, request.conversation_id, api.AppendMessagesResponse()
        rows = [as_json(message) for message in request.messages]
        db.execute("BEGIN IMMEDIATE")
        db.execute("INSERT OR IGNORE INTO requests VALUES (?)", (request.request_id,))
        if db.changes():
            last = db.execute(
                "SELECT max(sequence) FROM messages WHERE conversation = ?", (id,)
            ).get
            for sequence, row in enumerate(rows, (last or 0) + 1):
                db.execute("INSERT INTO messages VALUES (?, ?, ?)", (id, sequence, row))
                response.sequences.append(sequence)
        db.execute("COMMIT")
        if request.HasField("window_options"):
            self.fill(response.window, request)
        return response

    def GetWindow(self, request, context):
        response = api.GetWindowResponse()
        self.fill(response.window, request)
        return response

    def fill(self, window, request):
        rows = self.db.execute(
            "SELECT sequence, json FROM messages WHERE conversation = ?"
            " ORDER BY sequence DESC LIMIT ?",
            (request.conversation_id, request.window_options.max_messages),
        ).fetchall()
        for sequence, row in reversed(rows):
            json_format.ParseDict(json.loads(row), window.messages.add(sequence=sequence))


if __name__ == "__main__":
    gc.freeze()
    server = grpc.server(ThreadPoolExecutor(THREADS))
    stubs.add_MemoryStoreServicer_to_server(Baseline(sys.argv[2]), server)
    enable_reflection(server, "memorystore.v1.MemoryStore")
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
