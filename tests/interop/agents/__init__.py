"""The same small program in four languages, each on its client's public API.

A program takes a command and a conversation's id, and finds the server in MEMORYSTORE_ADDRESS.

    write   Append the samples, which each language builds in its own types.
    check   Fail unless the conversation holds exactly those samples.
    count   Append "LANGUAGE 0", "LANGUAGE 1" and so on, and print each one's sequence, until the
            conversation's title is "stop".
    turn    Play this language's part in the demo.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

LANGUAGES = ("python", "go", "typescript", "java")
_HERE = Path(__file__).parent


@functools.cache
def build():
    """Build what has changed, and return each language's command line."""
    subprocess.run(["make", "--silent", "-C", _HERE.parent, "build"], check=True, stdout=2)
    target = _HERE / "java/target"
    class_path = os.pathsep.join([str(target / "classes"), (target / "classpath").read_text()])
    return {
        "python": [sys.executable, _HERE / "python/agent.py"],
        "go": [_HERE / "go/target/agent"],
        "typescript": ["node", _HERE / "typescript/dist/agent.js"],
        "java": ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "Agent"],
    }


def environment(address):
    """Aim a client at this server, whatever the shell has set for another."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MEMORYSTORE_")}
    return inherited | {"MEMORYSTORE_ADDRESS": address}


def start(language, address, *arguments, **options):
    return subprocess.Popen([*build()[language], *arguments], env=environment(address), **options)


def run(language, address, *arguments):
    """Run a command to its end, and return what it printed. A failure raises RuntimeError."""
    done = subprocess.run(
        [*build()[language], *arguments],
        env=environment(address),
        capture_output=True,
        encoding="utf-8",
        timeout=100,
    )
    if done.returncode:
        raise RuntimeError(f"the {language} agent failed:\n{done.stderr}")
    return done.stdout
