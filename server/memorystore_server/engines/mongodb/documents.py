"""How parts of rows become documents, for the collections `rows` and `slots`."""

from collections.abc import Iterable

from pymongo import DeleteMany, InsertOne

from memorystore_server.engines._row_parts import Part, PartRange
from memorystore_server.engines.mongodb.connection import Document

Write = DeleteMany | InsertOne[Document]


def id_range(prefix: bytes, key_range: PartRange) -> Document:
    """Return a filter for the parts in a range, under one log id or head id (`prefix`)."""
    return {"_id": {"$gte": prefix + key_range.low, "$lte": prefix + key_range.high}}


def inserts(prefix: bytes, parts: Iterable[Part]) -> list[Write]:
    return [InsertOne({"_id": prefix + part_key, "data": data}) for part_key, data in parts]
