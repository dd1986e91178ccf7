"""Packs a benchmark's part of a config for the workers. A key in it travels as the name of its variable."""

import io
import os
import pickle
import re
from typing import Any

import cloudpickle

from selfevolve.core.errors import InputError
from selfevolve.models.redaction import SHORTEST_SECRET, is_secret_name

_KEY_FIELDS = frozenset({"api_key", "api-key", "x-api-key", "X-API-Key", "authorization", "Authorization"})
_ADDRESS_FIELDS = frozenset({"api_base", "base_url"})
_CREDENTIALS_IN_URL = re.compile(r"//[^/@]*@|\?")
# A key that the user's code holds by itself is known only by its variable. A short value could be any word.
_SHORTEST_LOOSE_KEY = 16


def pack(content: Any) -> bytes:
    buffer = io.BytesIO()
    try:
        _Packer(buffer).dump(content)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The experiment cannot be sent to the workers: {error}. Make such objects in a module that the workers "
            "can import, and name the benchmark as `my_module:build`."
        ) from error
    return buffer.getvalue()


def unpack(parcel: bytes) -> Any:
    return _Unpacker(io.BytesIO(parcel)).load()


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._variables = {value: name for name, value in os.environ.items()}
        self._keys = {
            value: ("", name)
            for name, value in os.environ.items()
            if is_secret_name(name) and len(value) >= _SHORTEST_LOOSE_KEY
        }

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        if type(value) is str:
            return self._keys.get(value)
        if type(value) is dict:
            for field in value.keys() & (_KEY_FIELDS | _ADDRESS_FIELDS):
                if isinstance(text := value[field], str) and (field in _KEY_FIELDS or _CREDENTIALS_IN_URL.search(text)):
                    self._learn(field, text)
        return None

    def _learn(self, field: str, text: str) -> None:
        key = text.removeprefix("Bearer ")
        if key in self._variables and key:
            self._keys[text] = (text.removesuffix(key), self._variables[key])
        elif len(key) >= SHORTEST_SECRET:
            raise InputError(
                f"A model's `{field}` holds a credential, and none is sent to a cluster. Put it in an environment "
                "variable, on the workers too, and read it from there or name it as `api_key_env`."
            )


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, reference: tuple[str, str]) -> str:
        prefix, name = reference
        if name not in os.environ:
            raise InputError(f"The environment variable {name} is not set.")
        return prefix + os.environ[name]
