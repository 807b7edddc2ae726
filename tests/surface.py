"""Prints all that a program can rely on in the fpin on the path, one fact to a line."""

import argparse
import dataclasses
import inspect
from importlib import import_module

from pydantic import BaseModel

PACKAGES = ("fpin", "strategies", "server_app", "client_app", "mechanism")


def of_callable(name, function):
    """A parameter keeps its name and default, and its place unless it is keyword-only."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "<function>" if callable(each.default) else repr(each.default)
        default = "<required>" if each.default is each.empty else default
        at = None if each.kind == each.KEYWORD_ONLY else place
        yield f"{name}({each.name}) at {at} = {default}"


def of_class(name, kind):
    if issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            yield f"{name}({key}) = {'<required>' if field.is_required() else repr(field.default)}"
    elif dataclasses.is_dataclass(kind) or inspect.isfunction(kind.__init__):
        yield from of_callable(name, kind)
    ours = [each for each in kind.__mro__ if each.__module__.partition(".")[0] in PACKAGES]
    for key, value in (item for each in ours for item in vars(each).items()):
        if not key.startswith(("_", "model_")):
            yield f"{name}.{key}"
            if inspect.isfunction(value):
                yield from of_callable(f"{name}.{key}", value)


def of_commands():
    from fpin_cli.arguments import parser

    [commands] = [
        each for each in parser()._actions if isinstance(each, argparse._SubParsersAction)
    ]
    for name, command in commands.choices.items():
        for place, action in enumerate(command._actions):
            for flag in action.option_strings or [f"argument {place}"]:
                default = "<required>" if action.required else repr(action.default)
                yield f"fpin {name}({flag}) takes {action.nargs} = {default}"
                yield from (f"fpin {name}({flag}) may be {each}" for each in action.choices or ())


def facts():
    for package in map(import_module, PACKAGES):
        for key in package.__all__:
            name, value = f"{package.__name__}.{key}", getattr(package, key)
            yield name
            if inspect.isclass(value):
                yield from of_class(name, value)
            elif inspect.isfunction(value):
                yield from of_callable(name, value)
    yield from of_commands()


if __name__ == "__main__":
    print("\n".join(facts()))
