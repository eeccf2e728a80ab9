"""Creates MongoDB's collections and indexes. The package's docstring says what each holds."""

import json
from contextlib import suppress

from pymongo import IndexModel
from pymongo.errors import CollectionInvalid, DuplicateKeyError, OperationFailure

from memorystore_server.engines._schema_version import has_usable_schema, warn_of_forbidden_upgrade
from memorystore_server.engines.mongodb.connection import UNAUTHORIZED, Database, Document
from memorystore_server.engines.protocol import EngineOptions

VERSION = 2

# For each collection, the name of each index and the fields that it covers.
_INDEXES: dict[str, dict[str, list[str]]] = {
    "heads": {
        "by_tenant": ["tenant", "position"],
        "by_owner": ["tenant", "owner", "position"],
        "by_expiry": ["expire_time"],
    },
    "slots": {},
    "rows": {},
    "receipts": {"by_time": ["time"]},
    "discards": {},
    "state": {},
    "dead_state": {},
}
_VERSION_DOCUMENT: Document = {"_id": "schema", "version": VERSION}


def script(table: str) -> str:
    """Return the mongosh script that creates the schema."""
    lines = []
    for suffix, indexes in _INDEXES.items():
        lines.append(f'db.createCollection("{table}_{suffix}");')
        for name, fields in indexes.items():
            arguments = (
                json.dumps(dict.fromkeys(fields, 1)),
                json.dumps({"name": f"{table}_{name}"}),
            )
            lines.append(
                f'db.getCollection("{table}_{suffix}").createIndex({", ".join(arguments)});'
            )
    lines.append(f'db.getCollection("{table}_schema").insertOne({json.dumps(_VERSION_DOCUMENT)});')
    return "\n".join(lines) + "\n"


async def ensure(database: Database, options: EngineOptions) -> bool:
    """Create or upgrade the schema if that is due and allowed. Tell whether it can hold state.

    The version is written last, so a database that has a version has the whole schema. Each step
    tolerates having been done already, by another server or before a crash.
    """
    table = options.table_name
    versions = database[f"{table}_schema"]
    found = await versions.find_one()
    version = found["version"] if found else None
    exists = has_usable_schema(version, VERSION, options)
    if exists and (version == VERSION or not options.initialize_schema):
        return version == VERSION
    try:
        await _create(database, table)
    except OperationFailure as error:
        if not exists or error.code != UNAUTHORIZED:
            raise
        warn_of_forbidden_upgrade()
        return False
    with suppress(DuplicateKeyError):
        await versions.update_one({"_id": "schema"}, {"$max": {"version": VERSION}}, upsert=True)
    return True


async def _create(database: Database, table: str) -> None:
    for suffix, indexes in _INDEXES.items():
        with suppress(CollectionInvalid):
            await database.create_collection(f"{table}_{suffix}")
        if models := [IndexModel(on, name=f"{table}_{name}") for name, on in indexes.items()]:
            await database[f"{table}_{suffix}"].create_indexes(models)
