"""`memorystore import`, `export` and `backup`: conversations to and from files and other stores.

Every source (JSON Lines, another MemoryStore, a framework's table) yields the same stream of
records, which `records.py` defines. `importer.py` loads such a stream into a store, and
`exporter.py` writes one to a file. Both reach conversations through `store.bulk` alone.
"""
