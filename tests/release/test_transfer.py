"""The exports, backups and imports that a release made still count."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from memorystore_server import running
from tests.release.answers import Recording
from tests.release.harness import MAY_INSTALL, TENANTS, InstalledServer, losses
from tests.release.sample import fill
from tests.support.release import source_of

pytestmark = MAY_INSTALL

OWN_SOURCES = "export.jsonl", "backup.db"
# The release exports the first two, and has the others in its tests/samples.
FOREIGN_SOURCES = "ballerina.db", "spring.db", "openai_agents.db", "langchain.db"


@dataclass
class ReleasedFiles:
    """The files that a release made of one store, and what its server answered for "acme"."""

    folder: Path
    recording: Recording


@pytest.fixture(scope="module")
def files(released, keys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    db = "--db", folder / "store.db"
    with InstalledServer(released, *db, "--keys-file", keys.file) as server:
        with keys.connect(server, "acme") as api:
            recording = Recording(api, fill(api, "acme"))
        with keys.connect(server, TENANTS[1]) as api:
            fill(api, TENANTS[1])
        released.run("backup", folder / "backup.db", *db)
    released.run("export", folder / "export.jsonl", *db)
    for format in "ballerina", "spring":
        released.run("export", folder / f"{format}.db", "--format", format, "--tenant", "acme", *db)
    return ReleasedFiles(folder, recording)


def records_in(export):
    """Return the conversations and messages of a JSON Lines file, without its header and end."""
    lines = map(json.loads, export.read_bytes().splitlines())
    return [line for line in lines if "conversation_id" in line]


@pytest.mark.parametrize("source", OWN_SOURCES)
def test_it_imports_whole_and_exports_again_with_nothing_lost(files, present, tmp_path, source):
    db = "--db", tmp_path / "store.db"
    report = present.run("import", files.folder / source, *db, "--keep-expiry")
    assert "Imported 20 conversations" in report
    present.run("export", tmp_path / "again.jsonl", *db)
    exported = records_in(files.folder / "export.jsonl")
    assert losses(exported, records_in(tmp_path / "again.jsonl")) == []


def test_an_imported_export_is_served_as_the_original_was(files, present, keys, tmp_path):
    db = str(tmp_path / "store.db")
    present.run("import", files.folder / "export.jsonl", "--db", db, "--keep-expiry")
    with running(db=db, keys_file=keys.file) as server, keys.connect(server, "acme") as api:
        for rpc in "GetConversation", "GetWindow", "ExportOwner":
            differences = files.recording.differences(api, rpc)
            # An import gives each conversation a new etag.
            assert [each for each in differences if "/conversation/etag " not in each] == []


def test_a_backup_is_served_as_the_original_was(files, keys, tmp_path):
    db = str(shutil.copy(files.folder / "backup.db", tmp_path))
    with running(db=db, keys_file=keys.file) as server, keys.connect(server, "acme") as api:
        for rpc in "ListConversations", "ListMessages", "SearchMessages", "ExportOwner":
            assert files.recording.differences(api, rpc) == []


@pytest.mark.parametrize("name", OWN_SOURCES + FOREIGN_SOURCES)
def test_repeating_a_released_import_finds_everything_there(
    files, commit, released, present, keys, tmp_path, name
):
    sample = source_of(commit) / "tests/samples" / name
    source = shutil.copy(sample if sample.exists() else files.folder / name, tmp_path)
    db = str(tmp_path / "store.db")
    tenant = () if name in OWN_SOURCES else ("--tenant", "acme")
    command = "import", source, "--db", db, *tenant
    count = int(re.search(r"Imported (\d+) conversation", released.run(*command))[1])
    unchanged = f"Imported 0 conversations with 0 messages. Already there: {count} "
    assert unchanged in present.run(*command)

    # Once the target's messages differ from the source's, only the hash that the release stored
    # can show that they were imported.
    with running(db=db, keys_file=keys.file) as server, keys.connect(server, "acme") as api:
        assert sum(api.chat(id=id).remove(log=True).removed_count for id in api.listed()) > 0
    assert unchanged in present.run(*command)


def test_a_released_import_goes_on_when_its_source_has_grown(released, present, files, tmp_path):
    *lines, end = (files.folder / "export.jsonl").read_bytes().splitlines(keepends=True)
    newest = json.loads(lines[-1])
    added = newest | {"message": {"role": "ROLE_USER", "parts": [{"text": "One more"}]}}
    grown = tmp_path / "grown.jsonl"
    grown.write_bytes(b"".join([*lines, json.dumps(added).encode(), b"\n", end]))

    db = "--db", tmp_path / "store.db"
    released.run("import", files.folder / "export.jsonl", *db)
    report = present.run("import", grown, *db)
    assert "Imported 1 conversation with 1 message. Already there: 19 " in report
