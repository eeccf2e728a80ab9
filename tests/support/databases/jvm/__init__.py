"""Runs a server that Maven Central publishes as a library. The pom of each is beside this file."""

import hashlib
from pathlib import Path

from tests.support.databases.processes import installing, run

# The tests are short, so a quick start matters more than peak speed.
_QUICK_START = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx1g"]


def maven_install(name: str) -> Path:
    """Return the directory of a server's jars, fetching them on first use."""
    pom = Path(__file__).with_name(f"{name}.xml")
    with installing(name) as prefix:
        jars = prefix / hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
        if not jars.exists():
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            run(
                ["mvn", "--batch-mode", "--quiet", "-f", pom, *goal, f"-DoutputDirectory={partial}"]
            )
            partial.rename(jars)
        return jars


def java_command(jars: Path, *arguments: object) -> list[object]:
    return ["java", *_QUICK_START, "-cp", jars / "*", *arguments]
