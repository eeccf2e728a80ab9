"""Lists the changes that would break programs written against a release, and fails on any.

Usage: python breaking.py RELEASED_PROJECT PRESENT_PROJECT

This is `griffe check` for two folders; that command can only compare git worktrees or packages on
an index. griffe compares every public name, including inherited methods, and the names, order and
defaults of parameters. It does not compare type annotations.
"""

import sys

import griffe


def load(project: str) -> griffe.Object | griffe.Alias:
    return griffe.load(
        "memorystore",
        search_paths=[project],
        try_relative_path=False,
        allow_inspection=False,
        resolve_aliases=True,
    )


def is_harmless(breakage: griffe.Breakage) -> bool:
    """Whether the change only reorders the constructor parameters of a generated message.

    That happens when a field is added in the middle of a proto message. The type stubs show these
    parameters as positional, but protobuf accepts them only as keywords.
    """
    return (
        breakage.kind is griffe.BreakageKind.PARAMETER_MOVED
        and breakage.obj.canonical_path.startswith("memorystore.v1.")
        and breakage.obj.module.name.endswith("_pb2")
    )


def main(released: str, present: str) -> int:
    changes = griffe.find_breaking_changes(load(released), load(present))
    breakages = [change for change in changes if not is_harmless(change)]
    for breakage in breakages:
        print(f"{breakage.obj.path}: {breakage.explain()}", file=sys.stderr)
    return 1 if breakages else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
