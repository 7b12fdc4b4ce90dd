"""A function asks for what it needs by the names of its parameters."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from evalfacts.runtime.functions.importer import CannotImport


class Parameter(NamedTuple):
    name: str
    # As in inspect.Parameter.
    kind: str
    required: bool


class Binding(NamedTuple):
    """For each argument, the name of the value that it gets."""

    positional: list[str]
    named: dict[str, str]

    def arguments(self, value_of: Callable[[str], Any]) -> tuple[list[Any], dict[str, Any]]:
        named = {parameter: value_of(name) for parameter, name in self.named.items()}
        return list(map(value_of, self.positional)), named


def bind(parameters: Sequence[Parameter], offered: Collection[str], main: str) -> Binding:
    """A first parameter with a name of its own gets `main`, and `**others` gets all that is left."""
    binding = Binding([], {})
    for index, (name, kind, required) in enumerate(parameters):
        if kind == "VAR_KEYWORD":
            taken = {each.name for each in parameters} | {*binding.positional}
            binding.named.update((each, each) for each in offered if each not in taken)
        elif name in offered or index == 0:
            value = name if name in offered else main
            if kind in ("POSITIONAL_ONLY", "VAR_POSITIONAL"):
                binding.positional.append(value)
            else:
                binding.named[name] = value
        elif required and kind != "VAR_POSITIONAL":
            raise CannotImport(f"nothing fills its parameter `{name}`; it can ask for {', '.join(offered)}")
    return binding
