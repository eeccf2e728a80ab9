"""How a quiet tenant fares beside one that floods a server with default settings."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.probes import MIB
from tests.load import ghz, report, targets
from tests.load.isolation.bystander import bystander
from tests.load.isolation.loads import Sender, csv, empty_server

_MOST_TIMES_P99 = 5
_FLOOD_SECONDS = 10
# The flood's calls all start together. The measurement begins once they are under way.
_START_SECONDS = 3


def flooding(callers):
    def load(server, other):
        case = ghz.Case(server, "append", callers)
        with ThreadPoolExecutor(1) as pool:
            flood = pool.submit(ghz.flood, case, _START_SECONDS + _FLOOD_SECONDS + 1)
            time.sleep(_START_SECONDS)
            during = other.during(lambda: time.sleep(_FLOOD_SECONDS))
            return during, f"{flood.result():,.0f}"

    return load


def writing_text(server, other):
    tables = [csv(MIB, seed) for seed in range(37)]

    def write():
        with Sender(server.address, server.token) as sender:
            for table in tables:
                sender.append("tables", table)
        time.sleep(_START_SECONDS)

    return other.during(write), ""


def bench(run):
    cases = {
        "3,000 appends in flight": flooding(3000),
        "64 appends in flight": flooding(64),
        "37 MiB of tables": writing_text,
    }
    kinds = "read", "write", "search"
    columns = ["The other tenant", "Its calls/s", *(f"{kind.title()} p99" for kind in kinds), ""]
    report.heading("Beside a flooding tenant, as multiples of the idle p99", columns)
    for name, load in cases.items():
        if run.only.lower() not in name.lower():
            continue
        with tempfile.TemporaryDirectory() as directory:
            flags = ["--keys-file", Path(directory, "keys")]
            loud, quiet = (_new_key(tenant, flags) for tenant in ("loud", "quiet"))
            with (
                empty_server(run, *flags) as server,
                bystander(server.address, kinds, quiet) as other,
            ):
                idle = other.idle()
                server.token = loud
                during, rate = load(server, other)
        ratios = [during[kind].p99 / idle[kind].p99 for kind in kinds]
        figures = [f"{r:.1f}× ({during[k].p99:.0f} ms)" for r, k in zip(ratios, kinds, strict=True)]
        report.row(name, rate, *figures, report.verdict(max(ratios) <= _MOST_TIMES_P99))


def _new_key(tenant, flags):
    command = [targets.COMMAND, "keys", "add", *flags, "--tenant", tenant]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
