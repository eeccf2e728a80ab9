"""A script that prints, as JSON, what the install that runs it offers to programs and operators.

It runs under each release's interpreter as well as the present one, so it uses only public names.
"""

import dataclasses
import json
from importlib.metadata import distribution

import click

from memorystore_server import Config, errors
from memorystore_server.engines import protocol


def describe_command(command):
    defaults = command.context_settings.get("default_map", {})
    options, arguments = {}, []
    for parameter in command.params:
        info = parameter.to_info_dict()
        description = {
            "default": defaults.get(parameter.name, info["default"]),
            "type": info["type"]["name"],
            "choices": dict.fromkeys(info["type"].get("choices", ()), True),
            "takes_many": parameter.multiple or parameter.nargs != 1,
        }
        if parameter.envvar:
            description["variable"] = parameter.envvar
        if isinstance(parameter, click.Argument):
            arguments.append(description)
        else:
            options |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], description)
    return {"options": options, "arguments": by_position(arguments)}


def required_parameters(command):
    """Name what a command line must give: an option by its flag, an argument by its position."""
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    return [
        f"argument {arguments.index(each)}" if each in arguments else each.opts[0]
        for each in command.params
        if each.required
    ]


def commands_under(command, name):
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from commands_under(child, f"{name} {child_name}")


def by_position(items):
    """Key items by their index, so that a later release may add more at the end."""
    return dict(enumerate(items))


def describe_protocol():
    """Return what griffe does not compare: constants' values and the order of tuples' fields."""
    return {
        name: by_position(value._fields) if hasattr(value, "_fields") else value
        for name, value in vars(protocol).items()
        if not name.startswith("_") and (isinstance(value, int) or hasattr(value, "_fields"))
    }


def main():
    entry_points = distribution("memorystore").entry_points
    [script] = entry_points.select(group="console_scripts", name="memorystore")
    commands = dict(commands_under(script.load(), "memorystore"))
    engines = entry_points.select(group="memorystore.engines")
    description = {
        "commands": {name: describe_command(each) for name, each in commands.items()},
        "required": {name: required_parameters(each) for name, each in commands.items()},
        "settings": dataclasses.asdict(Config()),
        "schemes": {entry.name: entry.value.split()[0] for entry in engines},
        "protocol": describe_protocol(),
        "reasons": {reason.name: reason.value for reason in errors.Reason},
    }
    print(json.dumps(description, default=str))


if __name__ == "__main__":
    main()
