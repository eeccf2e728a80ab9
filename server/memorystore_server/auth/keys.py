"""API keys, and the key file that `memorystore keys` edits and the server reads.

The file has one line of JSON for each key, with the key's hash but never the key itself.
"""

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

logger = logging.getLogger(__name__)

# A key is "msk_", an id of 12 hex digits, "_" and a secret of 256 random bits. A secret that long
# cannot be guessed, so plain SHA-256 protects it and no slow password hash is needed.
PREFIX = "msk_"
_ID_SLICE = slice(len(PREFIX), len(PREFIX) + 12)
# A server checks the key file for changes at most this often.
_RECHECK_SECONDS = 0.05


class KeyEntry(NamedTuple):
    """One line of the key file. `sha256` is the hash of the whole key, in hex."""

    id: str
    tenant: str
    read_only: bool
    create_time: str
    sha256: str


def add_key(path: Path, tenant: str, *, read_only: bool = False) -> str:
    """Create a key, add its hash to the file, and return the key, which is not stored anywhere."""
    if not is_name(tenant):
        raise SetupError(f"--tenant must be {NAME_RULE}")
    key = f"{PREFIX}{secrets.token_hex(6)}_{secrets.token_hex(32)}"
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    with _editing(path, may_create=True) as entries:
        entries[key[_ID_SLICE]] = KeyEntry(key[_ID_SLICE], tenant, read_only, now, _hash(key))
    return key


def revoke_key(path: Path, id_or_key: str) -> KeyEntry:
    """Remove a key from the file, given its id or the whole key, and return its entry."""
    key_id = id_or_key[_ID_SLICE] if id_or_key.startswith(PREFIX) else id_or_key
    with _editing(path, may_create=False) as entries:
        if key_id not in entries:
            raise SetupError(f"{path} has no key with that id; see: memorystore keys list")
        return entries.pop(key_id)


def read_keys(path: Path) -> dict[str, KeyEntry]:
    """Return the file's entries by id. An unreadable file or a damaged line is a `SetupError`."""
    try:
        entries, bad_lines = _parse_file(path)
    except OSError as error:
        raise SetupError(f"cannot read the key file {path}: {error.strerror}") from error
    if bad_lines:
        raise SetupError(
            f"line {bad_lines[0]} of the key file {path} is not as 'memorystore keys add' "
            "writes it; repair or remove that line"
        )
    return entries


class KeyRing:
    """A running server's copy of the key file, reloaded whenever the file changes.

    At start-up, an unreadable or damaged file is an error. Later the server keeps running and fails
    closed: a damaged line grants nothing, and while the file is unreadable no key works.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        read_keys(path)
        # For each key id, the key's hash and the caller that it stands for.
        self._keys: dict[str, tuple[str, Caller]] = {}
        # The file's inode, size and times when it was last read. If that read failed, this is the
        # errno instead, so that a lasting failure is logged only once.
        self._version: object = None
        self._next_check = 0.0

    def find(self, key: str) -> Caller | None:
        """Return the caller that a key stands for, or None if the key is unknown or revoked."""
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + _RECHECK_SECONDS
            self._reload_if_changed()
        found = self._keys.get(key[_ID_SLICE])
        return found[1] if found and hmac.compare_digest(found[0], _hash(key)) else None

    def _reload_if_changed(self) -> None:
        try:
            status = self._path.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if version == self._version:
                return
            entries, bad_lines = _parse_file(self._path)
        except OSError as error:
            if self._version != error.errno:
                logger.error("no key is accepted: cannot read %s: %s", self._path, error.strerror)
            self._version, self._keys = error.errno, {}
            return
        if bad_lines:
            logger.error("line %d of %s is damaged, and grants nothing", bad_lines[0], self._path)
        self._version = version
        self._keys = {
            entry.id: (entry.sha256, Caller(entry.tenant, read_only=entry.read_only))
            for entry in entries.values()
        }


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _parse_file(path: Path) -> tuple[dict[str, KeyEntry], list[int]]:
    """Return the valid entries by id, and the numbers of the damaged lines."""
    entries, bad_lines = {}, []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                entry = KeyEntry(**json.loads(text))
                if not _is_valid(entry) or entry.id in entries:
                    raise ValueError
                entries[entry.id] = entry
        except (ValueError, TypeError, RecursionError):
            bad_lines.append(number)
    return entries, bad_lines


def _is_valid(entry: KeyEntry) -> bool:
    return bool(
        re.fullmatch("[0-9a-f]{12}", entry.id)
        and re.fullmatch("[0-9a-f]{64}", entry.sha256)
        and re.fullmatch("[0-9TZ:+.-]+", entry.create_time)
        and is_name(entry.tenant)
        and isinstance(entry.read_only, bool)
    )


@contextmanager
def _editing(path: Path, *, may_create: bool) -> Iterator[dict[str, KeyEntry]]:
    """Lock the key file, yield its entries for the block to change, and write them back."""
    target = Path(os.path.realpath(path))
    try:
        with _locked(target.parent):
            entries = {} if may_create and not target.exists() else read_keys(path)
            yield entries
            _write_atomically(
                target, "".join(json.dumps(e._asdict()) + "\n" for e in entries.values())
            )
    except OSError as error:
        raise SetupError(f"cannot write the key file {path}: {error.strerror}") from error
    # Wait out the servers' check interval, so that the change is in force when the command returns.
    time.sleep(_RECHECK_SECONDS)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on the key file's directory, and sync the directory afterwards.

    Without the lock, one command could write back a key that another has just revoked. The file
    itself cannot carry the lock, because each edit replaces it. On Windows this does nothing.
    """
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


def _write_atomically(path: Path, text: str) -> None:
    """Replace a file by renaming a complete copy over it. The new file has mode 0600."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if sys.platform != "win32":
            # Keep the file's owner, so that the server can still read it after root edits it.
            with suppress(FileNotFoundError, PermissionError):
                os.chown(temporary, path.stat().st_uid, path.stat().st_gid)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
