"""API keys, and the file that holds their hashes: one JSON object a line."""

import hashlib
import hmac
import json
import logging
import os
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from memorystore_server.auth.names import NAME_RULE, is_name
from memorystore_server.errors import SetupError
from memorystore_server.model.access import Caller

log = logging.getLogger(__name__)

# A key is the prefix, its id, an underscore and 256 random bits, so a fast hash is enough.
PREFIX = "msk_"
_ID = slice(len(PREFIX), len(PREFIX) + 12)
_RECHECK_SECONDS = 0.05


class KeyEntry(NamedTuple):
    id: str
    tenant: str
    read_only: bool
    create_time: str
    sha256: str


def add_key(path: Path, tenant: str, *, read_only: bool = False) -> str:
    """Return a new key, which only the caller ever sees."""
    if not is_name(tenant):
        raise SetupError(f"--tenant must be {NAME_RULE}")
    key = f"{PREFIX}{secrets.token_hex(6)}_{secrets.token_hex(32)}"
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    with _editing(path, may_create=True) as entries:
        entries[key[_ID]] = KeyEntry(key[_ID], tenant, read_only, now, _hash(key))
    return key


def revoke_key(path: Path, id_or_key: str) -> KeyEntry:
    key_id = id_or_key[_ID] if id_or_key.startswith(PREFIX) else id_or_key
    with _editing(path, may_create=False) as entries:
        if key_id not in entries:
            raise SetupError(f"{path} has no key with that id; see: memorystore keys list")
        return entries.pop(key_id)


def read_keys(path: Path) -> dict[str, KeyEntry]:
    try:
        entries, bad_lines = _parse(path)
    except OSError as error:
        raise SetupError(f"cannot read the key file {path}: {error.strerror}") from error
    if bad_lines:
        raise SetupError(
            f"line {bad_lines[0]} of the key file {path} is not as 'memorystore keys add' "
            "writes it; repair or remove that line"
        )
    return entries


class KeyRing:
    """The keys in force. Only a sound line of the file as it is now lets a caller in."""

    def __init__(self, path: Path) -> None:
        self._path = path
        read_keys(path)
        self._keys: dict[str, tuple[str, Caller]] = {}
        self._version: object = None
        self._next_check = 0.0

    def find(self, key: str) -> Caller | None:
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + _RECHECK_SECONDS
            self._follow_file()
        found = self._keys.get(key[_ID])
        return found[1] if found and hmac.compare_digest(found[0], _hash(key)) else None

    def _follow_file(self) -> None:
        try:
            status = self._path.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if version == self._version:
                return
            entries, bad_lines = _parse(self._path)
        except OSError as error:
            if self._version != error.errno:
                log.error("no key is accepted: cannot read %s: %s", self._path, error.strerror)
            self._version, self._keys = error.errno, {}
            return
        if bad_lines:
            log.error("line %d of %s is damaged, and grants nothing", bad_lines[0], self._path)
        self._version = version
        self._keys = {
            entry.id: (entry.sha256, Caller(entry.tenant, read_only=entry.read_only))
            for entry in entries.values()
        }


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _parse(path: Path) -> tuple[dict[str, KeyEntry], list[int]]:
    """Return the entries by id, and the numbers of the lines that hold none."""
    entries, bad_lines = {}, []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                entry = KeyEntry(**json.loads(text))
                if not _is_sound(entry) or entry.id in entries:
                    raise ValueError
                entries[entry.id] = entry
        except (ValueError, TypeError, RecursionError):
            bad_lines.append(number)
    return entries, bad_lines


def _is_sound(entry: KeyEntry) -> bool:
    return bool(
        re.fullmatch("[0-9a-f]{12}", entry.id)
        and re.fullmatch("[0-9a-f]{64}", entry.sha256)
        and re.fullmatch("[0-9TZ:+.-]+", entry.create_time)
        and is_name(entry.tenant)
        and isinstance(entry.read_only, bool)
    )


@contextmanager
def _editing(path: Path, *, may_create: bool) -> Iterator[dict[str, KeyEntry]]:
    target = Path(os.path.realpath(path))
    try:
        with _locked(target.parent):
            entries = {} if may_create and not target.exists() else read_keys(path)
            yield entries
            _replace(target, "".join(json.dumps(e._asdict()) + "\n" for e in entries.values()))
    except OSError as error:
        raise SetupError(f"cannot write the key file {path}: {error.strerror}") from error
    # After this, every server that reads the file decides its next call by the new content.
    time.sleep(_RECHECK_SECONDS)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Without a lock, one command could write back a key that another has just revoked."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")  # Mode 0600.
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if sys.platform != "win32":
            # When root edits the file, the server's user must still be able to read it.
            with suppress(FileNotFoundError, PermissionError):
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
