"""Who is calling, and what they may do."""

import hashlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from rootrule.errors import InvalidInput, PermissionDenied, Unauthenticated
from rootrule.settings import ServerSettings

_SHORTEST_SECRET = 16
_BY_CERTIFICATE = "certificate"


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    DIAGNOSE = 1
    TRAIN = 2
    ADMIN = 3


class Caller(NamedTuple):
    name: str
    """Empty until a caller without a named token has named itself."""
    role: Role


_ANYONE = Caller("", Role.ADMIN)


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        # By digest, so that the time of a look-up tells nothing of a secret.
        self._by_token = {_digest(settings.token): _ANYONE} if settings.token else {}
        self._by_certificate: dict[str, Caller] = {}
        for line, caller, secret in _entries(settings.tokens):
            if secret == _BY_CERTIFICATE:
                self._by_certificate[caller.name] = caller
            elif self._by_token.setdefault(_digest(secret), caller) is not caller:
                raise InvalidInput(f"Line {line} of the tokens repeats a secret. Make each anew.")
        self.takes_certificates = bool(self._by_certificate)
        self.is_open = not (self._by_token or self._by_certificate)
        if self.takes_certificates and not settings.client_ca:
            raise InvalidInput("The tokens name a certificate. Give --client-ca to check it by.")
        if settings.client_ca and self.is_open:
            raise InvalidInput(
                f"With --client-ca, give --tokens-file a line for each caller: COMMON_NAME ROLE "
                f"{_BY_CERTIFICATE}."
            )

    def admit(self, needed: Role, authorization: str, common_name: str) -> Caller:
        """`common_name` is that of a verified certificate. A token, if sent, counts instead."""
        if self.is_open:
            return _ANYONE
        scheme, _, secret = authorization.partition(" ")
        is_token = scheme.lower() == "bearer"
        caller = (
            self._by_token.get(_digest(secret))
            if is_token
            else self._by_certificate.get(common_name)
        )
        if not caller:
            raise Unauthenticated(
                "The token is missing or wrong. Give it as token=, in ROOTRULE_TOKEN, or in the "
                "header `authorization: Bearer TOKEN`."
            )
        if caller.role < needed:
            raise PermissionDenied(
                f"{caller.name} has the role {caller.role.name.lower()}, and this call needs "
                f"{needed.name.lower()}. Use a token of that role."
            )
        return caller


def _entries(text: str) -> Iterator[tuple[int, Caller, str]]:
    """No message quotes a line, since any word of a wrong one may be the secret."""
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        *name, role, secret = ["", "", *line.split()]
        if not any(name) or role.upper() not in Role.__members__:
            raise InvalidInput(
                f"Line {number} of the tokens is not NAME ROLE SECRET, with the role diagnose, "
                "train or admin."
            )
        if secret != _BY_CERTIFICATE and (len(secret) < _SHORTEST_SECRET or not secret.isascii()):
            raise InvalidInput(
                f"The secret on line {number} of the tokens needs {_SHORTEST_SECRET} or more ASCII "
                "characters. `openssl rand -hex 24` makes one."
            )
        yield number, Caller(" ".join(name).strip(), Role[role.upper()]), secret


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.strip().encode(errors="replace")).digest()
