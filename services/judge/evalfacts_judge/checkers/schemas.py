"""JSON Schema validation that fetches nothing and keeps to the check's time limit.

The library matches patterns with `re`, which cannot be stopped, so the keywords that use them are ours.
"""

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from evalfacts_judge.checkers import patterns
from evalfacts_judge.checkers.checker import BadCheck
from evalfacts_judge.decision import excerpt, quoted

Errors = Iterator[ValidationError]


@dataclass(frozen=True)
class Schema:
    validator: Any

    def fault(self, value: Any) -> str:
        """Where and why the value does not fit, or ""."""
        error = next(self.validator.iter_errors(value), None)
        return f"at {error.json_path}: {error.message}" if error else ""


@lru_cache(256)
def compiled(text: str) -> Schema:
    written = json.loads(text)
    if not isinstance(written, dict | bool):
        raise BadCheck("a schema must be an object")
    if '"unevaluatedProperties":' in text and '"patternProperties":' in text:
        raise BadCheck("unevaluatedProperties cannot be used with patternProperties")
    named = isinstance(written, dict) and isinstance(written.get("$schema"), str)
    dialect: Any = validators.validator_for(written if named else {}, default=Draft202012Validator)
    try:
        dialect.check_schema(written, format_checker=None)
    except SchemaError as error:
        raise BadCheck(f"the schema is not valid at {error.json_path}: {excerpt(error.message)}") from None
    # At each `$schema` the library would go back to its own keywords.
    schema = json.loads(text, object_hook=_without_dialect)
    resource = specification_with(dialect.ID_OF(dialect.META_SCHEMA)).create_resource(schema)
    registry: Registry[Any] = Registry()  # It is empty and has no way to retrieve.
    _check_parts(resource, registry.resolver_with_root(resource))
    return Schema(_limited(dialect)(schema, registry=registry))


def _without_dialect(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "$schema" or not isinstance(value, str)}


def _check_parts(resource: Resource[Any], resolver: Any) -> None:
    if not isinstance(part := resource.contents, dict):
        return
    for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
        patterns.compiled(pattern)
    if "$ref" in part:
        try:
            resolver.lookup(part["$ref"])
        except (Unresolvable, ValueError):
            raise BadCheck(f"$ref {quoted(part['$ref'])} is not in the schema; nothing is fetched") from None
    for child in resource.subresources():
        _check_parts(child, resolver.in_subresource(child))


@cache
def _limited(dialect: Any) -> Any:
    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            patterns.time_left()
            return keyword(*arguments)

        return run

    keywords = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    extend: Any = validators.extend
    return extend(dialect, {name: timed(keyword) for name, keyword in keywords.items()})


def _matches(pattern: str, text: str) -> bool:
    return patterns.search(patterns.compiled(pattern), text) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{quoted(value)} does not match {quoted(pattern)}")


def _pattern_properties(validator: Any, parts: dict[str, Any], value: Any, schema: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, part in parts.items():
            if _matches(pattern, key):
                yield from validator.descend(value[key], part, path=key)


def _additional_properties(validator: Any, part: Any, value: Any, schema: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        if key in schema.get("properties", ()):
            continue
        if any(_matches(pattern, key) for pattern in schema.get("patternProperties", ())):
            continue
        if part is False:
            yield ValidationError(f"the property {quoted(key)} is not allowed")
        else:
            yield from validator.descend(value[key], part, path=key)


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Errors:
    """The library compares each pair of objects, which takes minutes for a long list."""
    if unique and isinstance(value, list) and len(set(map(_frozen, value))) < len(value):
        yield ValidationError("the items are not unique")


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return isinstance(value, bool), value
