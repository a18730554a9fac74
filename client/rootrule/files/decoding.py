"""Turns a file's bytes into UTF-8, or asks which encoding they are in."""

import codecs
import os

import charset_normalizer

from rootrule.errors import InvalidInput, shown

# Windows's forms of Shift-JIS and Big5, which hold the plain ones.
_ENCODINGS = {
    "ascii": "ascii",
    "utf_8": "utf-8",
    "utf_16": "utf-16",
    "utf_16_le": "utf-16-le",
    "cp950": "big5",
    "gb18030": "gb18030",
    "cp932": "shift-jis",
    "cp1252": "windows-1252",
}
_WIDER = {"big5": "cp950", "shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030"}
_SAME_CHAOS = 0.1
"""On a few words, the library can rate the right reading this much worse than a wrong one."""


def as_utf8(data: bytes, encoding: str | None, name: str) -> tuple[bytes, list[str]]:
    """Also gives a note, if the encoding was a guess."""
    if encoding:
        return _decoded(data, encoding, name), []
    if data.isascii() and b"\0" not in data[:1000]:
        return data, []
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=[*_ENCODINGS], threshold=1, preemptive_behaviour=False
    )
    # Text that is valid in UTF-8 is hardly ever anything else.
    if (
        any({"ascii", "utf_8"} & {*each.could_be_from_charset} for each in matches)
        and b"\0" not in data[:1000]
    ):
        return data.removeprefix(codecs.BOM_UTF8), []
    best = matches.best()
    if best and best.encoding.startswith("utf_16") and (best.bom or b"\0" in data[:1000]):
        return str(best).encode(), []
    if usual := os.environ.get("ROOTRULE_ENCODING"):
        return _decoded(data, usual, name), []
    readings = [each for each in matches if not each.encoding.startswith("utf_16")]
    if not readings:
        raise InvalidInput(
            f"{name} is no text in a known encoding. Give --encoding, or save it as UTF-8."
        )
    best = min(readings, key=lambda each: each.chaos)
    likely = [each for each in readings if each.chaos <= best.chaos + _SAME_CHAOS]
    if len(likely) > 1:
        choices = "; ".join(
            f"as {_ENCODINGS[each.encoding]}, {_example(str(each))}" for each in likely
        )
        raise InvalidInput(
            f"{name} can be read in several encodings: {choices}. Say which, with --encoding, "
            "encoding= or ROOTRULE_ENCODING."
        )
    guess = f"Read {name} as {_ENCODINGS[best.encoding]}, as in {_example(str(best))}."
    return str(best).encode(), [guess]


def _decoded(data: bytes, encoding: str, name: str) -> bytes:
    try:
        codec = codecs.lookup(encoding).name
        return data.decode(_WIDER.get(codec, codec)).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise InvalidInput(
            f"There is no encoding {shown(encoding)}. Use one such as big5."
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInput(
            f"{name} is not in {encoding}: see line {line:,}. Give another."
        ) from None


def _example(text: str) -> str:
    start = next((at for at, letter in enumerate(text) if not letter.isascii()), 0)
    start = max(text.rfind("\n", 0, start) + 1, start - 10)
    return shown(text[start : start + 30].splitlines()[0]) if text[start:] else "''"
