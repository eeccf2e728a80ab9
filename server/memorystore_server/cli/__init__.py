"""The `memorystore` command."""

from typing import Any

import click

from memorystore._version import __version__
from memorystore_server.cli import inspection
from memorystore_server.cli.keys import keys
from memorystore_server.cli.maintenance import purge, schema
from memorystore_server.cli.serve import serve
from memorystore_server.cli.transfer import backup, export_, import_
from memorystore_server.errors import SetupError, StoreError


class _Commands(click.Group):
    """Reports each foreseen failure in one line."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.ctx = None  # With it, click prints the usage first.
            raise
        except (SetupError, StoreError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[serve, keys, schema, purge, import_, export_, backup, *inspection.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="memorystore")
def main() -> None:
    """A conversation store that AI agents in any language share."""
