"""Ways to see what state a server, a call or a file is in."""

import time
from contextlib import closing, contextmanager

import apsw
import psutil
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_status import rpc_status

from memorystore.v1.message_pb2 import Part
from tests.support.api import user

MIB = 1 << 20


def reason_of(error):
    """The server's reason for a failed call or, if the server gave none, gRPC's code."""
    status, info = rpc_status.from_call(error), ErrorInfo()
    return info.reason if status and status.details[0].Unpack(info) else error.code().name


def retry_delay_of(error):
    """The seconds after which a refused call may be tried again."""
    info = RetryInfo()
    assert rpc_status.from_call(error).details[1].Unpack(info)
    return info.retry_delay.ToTimedelta().total_seconds()


def is_serving(api):
    answer = HealthStub(api.channel).Check(HealthCheckRequest(), timeout=60)
    return answer.status == HealthCheckResponse.SERVING


def is_intact(db):
    with closing(apsw.Connection(str(db))) as connection:
        connection.set_busy_timeout(60_000)
        return connection.pragma("integrity_check") == "ok"


@contextmanager
def locked(db):
    """Hold the write lock, as another program on the same file would."""
    with closing(apsw.Connection(str(db))) as connection:
        connection.set_busy_timeout(60_000)
        connection.execute("BEGIN IMMEDIATE")
        yield


def memory_of(server):
    return psutil.Process(server.process.pid).memory_info().rss


def wait_until(condition):
    """The deadline only ends a test that hangs."""
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)


def heavy(size, text="heavy"):
    """A message whose weight is media, which the search index passes over."""
    return user(text, Part(media={"mime_type": "image/png", "data": bytes(size)}))
