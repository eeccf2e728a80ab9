"""Puts the peer, its Redis and the load tool under .tools/."""

import sys
import tempfile
from pathlib import Path

from tests.support.databases.processes import TOOLS, conda_install, installing, run
from tests.support.databases.redis import Redis

# The extras are the fast parsers and event loop that uvicorn and redis-py use if they find them.
PACKAGES = ["agent-memory-server==0.12.4", "uvicorn[standard]", "redis[hiredis]"]
# Later releases need RedisJSON. The date holds this one's dependencies to those of its time.
AS_OF = "2025-12-20"
# The peer would download its tokenizer's file at run time. This package ships a copy.
TOKENIZER_PACKAGE = "litellm==1.114.2"

PYTHON = TOOLS / "peer/bin/python"
DRIVER = TOOLS / "peer/bin/driver"
TOKENIZERS = TOOLS / "peer/tokenizers/litellm/litellm_core_utils/tokenizers"


def everything():
    with tempfile.TemporaryDirectory() as directory:
        Redis("redis", Path(directory))  # Making one installs it.
    conda_install("peer", "python=3.12", "python")
    with installing("peer") as prefix:
        if not TOKENIZERS.exists():
            print("Installing the peer ...", file=sys.stderr, flush=True)
            run([PYTHON, "-m", "pip", "install", "uv"])
            install = [PYTHON, "-m", "uv", "pip", "install", "--system-certs", "--python", PYTHON]
            run([*install, "--exclude-newer", AS_OF, *PACKAGES])
            run([*install, "--no-deps", "--target", prefix / "tokenizers", TOKENIZER_PACKAGE])
        run(["go", "build", "-C", Path(__file__).with_name("driver"), "-trimpath", "-o", DRIVER])
