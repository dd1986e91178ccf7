"""Keeps credentials out of files and messages."""

import os
import re
from collections.abc import Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"(^|[_-])((api)?key|token|secret|password|credentials?|headers|query|authorization)([_-]|$)", re.IGNORECASE
)
SHORTEST_SECRET = 6
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return name != "api_key_env" and bool(_SECRET_NAME.search(name))


def remember_secrets(settings: Mapping[str, Any]) -> None:
    without_secrets(settings)


def without_secrets(value: Any) -> Any:
    """JSON data, less the entries that are named like credentials, at any depth. Their values are then redacted too."""
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    for secret in (item for name, item in value.items() if is_secret_name(str(name))):
        items = secret.values() if isinstance(secret, Mapping) else [secret]
        _known.update(item.removeprefix("Bearer ") for item in items if isinstance(item, str))
    return {name: without_secrets(item) for name, item in value.items() if not is_secret_name(str(name))}


def redact(text: str) -> str:
    """Providers quote the key that they refuse."""
    from_environment = {value for name, value in os.environ.items() if is_secret_name(name)}
    for secret in sorted(_known | from_environment, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "[key]")
    return re.sub(r"(?<=://)[^/@\s]*@", "", text)
