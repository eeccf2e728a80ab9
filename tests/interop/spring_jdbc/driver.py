"""Writes and reads a database through Spring AI's own JdbcChatMemoryRepository.

Conversations are `{id: [{"type": "USER", "content": "hi"}, ...]}`, where a type is USER,
ASSISTANT, SYSTEM or TOOL. On writing, an ASSISTANT message may have `calls`
(`{id, type, name, arguments}`) and a TOOL message `results` (`{id, name, responseData}`).

`url` is `jdbc:sqlite:PATH` or `jdbc:postgresql://HOST:PORT/DB?user=NAME`. `spring_ai` is the
major version, one of VERSIONS. `time_zone` is the JVM's, in which it writes zoneless timestamps.
"""

import functools
import json
import os
import subprocess
from pathlib import Path

VERSIONS = (1, 2)
PROJECT = Path(__file__).parent


def write(url, conversations, *, spring_ai=2, time_zone="UTC"):
    """Creates Spring's schema and saves the conversations."""
    _java("write", url, spring_ai, time_zone, json.dumps(conversations))


def read(url, *, spring_ai=2, time_zone="UTC"):
    """Returns every conversation as Spring reads it."""
    return json.loads(_java("read", url, spring_ai, time_zone))


def _java(command, url, spring_ai, time_zone, stdin=""):
    options = ["-XX:TieredStopAtLevel=1", f"-Duser.timezone={time_zone}"]
    return _run(["java", *options, "-cp", _build(spring_ai), "SpringJdbc", command, url], stdin)


@functools.cache
def _build(spring_ai):
    """Compiles the program if its sources have changed, and returns its class path."""
    target = PROJECT / "target" / str(spring_ai)
    libraries = target / "classpath"
    changed = max(path.stat().st_mtime for path in [PROJECT / "pom.xml", *PROJECT.rglob("*.java")])
    if not libraries.exists() or libraries.stat().st_mtime < changed:
        libraries.unlink(missing_ok=True)
        maven = ["mvn", "-B", "-q", "-f", PROJECT / "pom.xml", f"-Pspring-ai-{spring_ai}"]
        _run([*maven, "compile", "dependency:build-classpath", f"-Dmdep.outputFile={libraries}"])
    return os.pathsep.join([str(target / "classes"), libraries.read_text()])


def _run(command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
