"""Whole conversations, out of a store and into one. This is the only way in for `transfer/`.

A conversation travels as a `Heading` followed by its messages and its state. `BulkReader` yields
conversations in that form, and `BulkLoader` stores them. Unlike the RPCs, a load keeps the
sequences and times that it is given. How heads and rows are laid out stays hidden in here.
"""

from memorystore_server.model.access import DEFAULT_TENANT
from memorystore_server.store.bulk.heading import SLOT_NAMES, Heading
from memorystore_server.store.bulk.loader import BulkLoader, Loaded
from memorystore_server.store.bulk.reader import BulkReader, KeepsChanging

__all__ = [
    "DEFAULT_TENANT",
    "SLOT_NAMES",
    "BulkLoader",
    "BulkReader",
    "Heading",
    "KeepsChanging",
    "Loaded",
]
