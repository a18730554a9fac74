"""Converts between a dataclass and the message that has the same field names."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

from rootrule.errors import InvalidInput, shown

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def to_message(value: Any, message_type: type[M], value_type: type | None = None) -> M:
    """Raises InvalidInput, naming the field, where a value is not of its declared type."""
    message = message_type()
    for name, hint in _hints(value_type or type(value)).items():
        item = getattr(value, name)
        try:
            message.MergeFrom(message_type(**{name: _pack(item, hint)}))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name} cannot be {shown(item)}: {error}.") from None
    return message


def from_message(message: Message, value_type: type[T]) -> T:
    items: dict[str, Any] = {}
    for name, hint in _hints(value_type).items():
        if NoneType in get_args(hint) and not message.HasField(name):
            items[name] = None
        else:
            field = message.DESCRIPTOR.fields_by_name[name]
            items[name] = _unpack(getattr(message, name), hint, field)
    return value_type(**items)


def from_one_of(message: Message, union: Any) -> Any:
    """As a dataclass, or as the first of a union of them that has each field that is set."""
    given = {field.name for field, _ in message.ListFields()}
    kinds = get_args(union) or [union]
    return from_message(message, next((k for k in kinds if given <= _hints(k).keys()), kinds[0]))


def enum_name(member: Enum) -> str:
    """ColumnType.NUMBER is COLUMN_TYPE_NUMBER."""
    kind = "".join(f"_{c}" if c.isupper() else c for c in type(member).__name__)
    return f"{kind[1:].upper()}_{member.name}"


def _required(hint: Any) -> Any:
    if get_origin(hint) is UnionType:
        return next(option for option in get_args(hint) if option is not NoneType)
    return hint


def _pack(item: Any, hint: Any) -> Any:
    """The item in the form that a message's constructor takes."""
    hint = _required(hint)
    if item is None:
        return None
    if get_origin(hint) is list:
        items = [item] if isinstance(item, str | int | float) else item
        return [_pack(each, get_args(hint)[0]) for each in items]
    if get_origin(hint) is dict:
        if not isinstance(item, Mapping):
            raise TypeError("it takes a dict")
        inner = get_args(hint)[1]
        packed = {str(key): _pack(each, inner) for key, each in item.items()}
        # A map cannot hold a list, so a Values message stands in.
        is_list = get_origin(inner) is list
        return {key: {"values": each} for key, each in packed.items()} if is_list else packed
    if is_dataclass(hint):
        return {name: _pack(getattr(item, name), each) for name, each in _hints(type(item)).items()}
    if issubclass(hint, Enum):
        return enum_name(item)
    return str(item) if hint is str else item


def _unpack(item: Any, hint: Any, field: Any) -> Any:
    if get_origin(hint) is UnionType and all(map(is_dataclass, get_args(hint))):
        return from_one_of(item, hint)
    hint = _required(hint)
    if get_origin(hint) is list:
        return [_unpack(each, get_args(hint)[0], field) for each in item]
    if get_origin(hint) is dict:
        is_list = get_origin(get_args(hint)[1]) is list
        return {key: list(item[key].values) if is_list else item[key] for key in sorted(item)}
    if hint is datetime:
        return item.ToDatetime(tzinfo=UTC)
    if issubclass(hint, Enum):
        name = field.enum_type.values_by_number[item].name
        return next(member for member in hint if enum_name(member) == name)
    return from_message(item, hint) if is_dataclass(hint) else item  # type: ignore[arg-type]
