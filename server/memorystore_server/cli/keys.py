"""The `memorystore keys` commands, which edit the API key file and need no running server."""

import json
from pathlib import Path

import click

from memorystore_server.auth.keys import add_key, read_keys, revoke_key

_keys_file_option = click.option(
    "--keys-file",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    envvar="MEMORYSTORE_KEYS_FILE",
    help="The file that 'serve --keys-file' reads.",
)


@click.group()
def keys() -> None:
    """Manage API keys. Running servers follow each change at once."""


@keys.command()
@_keys_file_option
@click.option("--tenant", required=True, help="Whose conversations the key reaches.")
@click.option("--read-only", is_flag=True, help="Refuse the key every write.")
def add(keys_file: Path, tenant: str, read_only: bool) -> None:
    """Print a new key. The file keeps only its hash, so it cannot be shown again."""
    click.echo(add_key(keys_file, tenant, read_only=read_only))


@keys.command("list")
@_keys_file_option
def list_(keys_file: Path) -> None:
    """Print each key's id, time of creation, access and tenant."""
    for entry in read_keys(keys_file).values():
        access = "read-only " if entry.read_only else "read-write"
        tenant = entry.tenant if entry.tenant.isprintable() else json.dumps(entry.tenant)
        click.echo(f"{entry.id}  {entry.create_time}  {access}  {tenant}")


@keys.command()
@_keys_file_option
@click.argument("key_id", metavar="ID")
def revoke(keys_file: Path, key_id: str) -> None:
    """Remove a key, given its id or the key itself."""
    click.echo(f"Revoked {revoke_key(keys_file, key_id).id}.")
