"""Mappings in stored models that cannot be changed, however deeply they are nested."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, WrapSerializer

Key = TypeVar("Key")
Value = TypeVar("Value")


def frozen(value: Any) -> Any:
    """A value with its mappings read-only and its lists as tuples."""
    if isinstance(value, Mapping):
        return MappingProxyType({key: frozen(each) for key, each in value.items()})
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def _with_dicts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_dicts(each) for key, each in value.items()}
    return tuple(map(_with_dicts, value)) if isinstance(value, tuple) else value


FrozenMapping = Annotated[
    Mapping[Key, Value],
    AfterValidator(frozen),
    WrapSerializer(lambda value, serialise: serialise(_with_dicts(value))),
]
