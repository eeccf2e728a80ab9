"""MemoryStore beside Redis's agent-memory-server, under one load tool.

It needs Linux, `unshare`, `ip`, Go and micromamba. All that is measured runs in a network
namespace that has only loopback, so the peer cannot reach a model's provider.
"""

import json
import subprocess
import sys

from tests.load.peer import install


def bench(run):
    install.everything()
    settings = json.dumps({"data": str(run.data.resolve()), "callers": run.callers, **run.length})
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"']
    sys.stdout.flush()
    command = [*isolated, "sh", sys.executable, "-m", "tests.load.peer.measure", settings]
    if status := subprocess.call(command):
        raise SystemExit(status)
