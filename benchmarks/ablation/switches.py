"""Ways to switch a rule off without a switch in the product. A target is a dotted name under ``credtime``."""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any, NamedTuple
from unittest import mock


class Edit(NamedTuple):
    """A function has ``new`` for the one place in its source that reads ``old``, however that is wrapped."""

    target: str
    old: str
    new: str

    def applied(self, source: str) -> str:
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", self.old)))
        edited, count = re.subn(pattern, lambda _: self.new, source)
        if count != 1:
            raise LookupError(f"{self.target} has {self.old!r} {count} times, and it must be once.")
        return edited


class Returns(NamedTuple):
    """A function only returns this expression of its arguments and its module's names."""

    target: str
    expression: str

    def applied(self, source: str) -> str:
        tree = ast.parse(source)
        tree.body[0].body = ast.parse(f"return {self.expression}").body
        return ast.unparse(tree)


class Set(NamedTuple):
    """A name in a module has another value."""

    target: str
    value: Any


Switch = Edit | Returns | Set


@contextmanager
def switched(switches: Sequence[Switch]) -> Iterator[None]:
    """A function gets new code in place, so the change also reaches the modules that have imported it."""
    sources: dict[FunctionType, str] = {}
    with ExitStack() as stack:
        for switch in switches:
            if isinstance(switch, Set):
                stack.enter_context(mock.patch(f"credtime.{switch.target}", switch.value))
            else:
                function = _function(switch.target)
                sources[function] = switch.applied(sources.get(function) or _source(function))
        for function, source in sources.items():
            stack.callback(setattr, function, "__code__", function.__code__)
            module = compile(source, f"<switched {function.__name__}>", "exec")
            function.__code__ = next(x for x in module.co_consts if getattr(x, "co_name", "") == function.__name__)
        yield


def _function(target: str) -> FunctionType:
    found = pkgutil.resolve_name(f"credtime.{target}")
    for wrapped in ("__func__", "fget", "func"):  # a class method, a property, a cached property
        found = getattr(found, wrapped, found)
    if not isinstance(found, FunctionType):
        raise TypeError(f"{target} is no plain function. For a kernel, edit the function that calls it.")
    return inspect.unwrap(found)


_sources: dict[FunctionType, str] = {}


def _source(function: FunctionType) -> str:
    """As it was when first asked for, so that the file may be edited during a long run."""
    if function not in _sources:
        _sources[function] = textwrap.dedent(inspect.getsource(function))
    return _sources[function]
