"""MongoDB's collections and indexes.

    heads      _id: the key's digest. The packed head, and the fields that are searched.
    slots      _id: the key's digest and a place. One part.
    rows       _id: the log and a place. One part.
    receipts   _id: the receipt's.
    discards   A log, and the sequence up to which `purge` is to remove its rows.
    schema     One document with the version.

MongoDB orders binary values by length first, so the ids within a collection have one length.
"""

import json
from contextlib import suppress

from pymongo import IndexModel
from pymongo.errors import CollectionInvalid, DuplicateKeyError

from memorystore_server.engines._versions import is_current
from memorystore_server.engines.mongodb.connection import Database, Document
from memorystore_server.engines.protocol import EngineOptions

VERSION = 1

# The indexes of each collection: a name, then the fields.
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
}
_VERSION_DOCUMENT: Document = {"_id": "schema", "version": VERSION}


def script(table: str) -> str:
    """Return the schema for mongosh."""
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


async def ensure(database: Database, options: EngineOptions) -> None:
    """Check the schema, or create it. The version comes last, so it vouches for the rest."""
    table = options.table_name
    versions = database[f"{table}_schema"]
    found = await versions.find_one()
    if is_current(found["version"] if found else None, VERSION, options):
        return
    for suffix, indexes in _INDEXES.items():
        with suppress(CollectionInvalid):
            await database.create_collection(f"{table}_{suffix}")
        if models := [IndexModel(on, name=f"{table}_{name}") for name, on in indexes.items()]:
            await database[f"{table}_{suffix}"].create_indexes(models)
    with suppress(DuplicateKeyError):
        await versions.insert_one(_VERSION_DOCUMENT)
