"""Reads pickles that hold plain data, NumPy arrays and torch's tensors, without Python's unpickler.

Only the instructions below are understood. None imports or calls anything: an allowed global is just a name that this
file gives a meaning. A large string stays a view of the file, so CIFAR's pixels are rendered from where they lie.
"""

import pickle
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, with_valid_text

_ALLOWED_GLOBALS = {
    "numpy.dtype": "dtype",
    "numpy.ndarray": "ndarray",
    "_codecs.encode": "encode",
    **{f"numpy.{core}.multiarray._reconstruct": "reconstruct" for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": "scalar" for core in ("core", "_core")},
    **{f"numpy.{core}.numeric._frombuffer": "frombuffer" for core in ("core", "_core")},
}
_STORAGE_DTYPES = {
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "Bool": "?",
    "Half": "<f2",
    "Float": "<f4",
    "Double": "<f8",
}
_TORCH_GLOBALS = {
    "collections.OrderedDict": "dict",
    **{f"torch._utils._rebuild_tensor{version}": "tensor" for version in ("", "_v2")},
    **{f"torch{place}.{name}Storage": name for name in _STORAGE_DTYPES for place in ("", ".cuda")},
}
_LONG_STRING = 1024
_MOST_AXES = 32


def _by_code(**instructions: Any) -> dict[int, Any]:
    return {getattr(pickle, name)[0]: value for name, value in instructions.items()}


# The instructions that a number follows, as what to do and the number's form.
_WITH_NUMBER = {
    code: (action, struct.Struct("<" + form))
    for action, forms in {
        "push": _by_code(BININT1="B", BININT2="H", BININT="i"),
        "bytes": _by_code(
            SHORT_BINSTRING="B", BINSTRING="I", SHORT_BINBYTES="B", BINBYTES="I", BINBYTES8="Q", BYTEARRAY8="Q"
        ),
        "text": _by_code(SHORT_BINUNICODE="B", BINUNICODE="I", BINUNICODE8="Q"),
        "long": _by_code(LONG1="B"),
        "put": _by_code(BINPUT="B", LONG_BINPUT="I"),
        "get": _by_code(BINGET="B", LONG_BINGET="I"),
        "skip": _by_code(PROTO="B", FRAME="Q"),
    }.items()
    for code, form in forms.items()
} | _by_code(BINFLOAT=("push", struct.Struct(">d")))
_CONSTANTS = _by_code(NONE=None, NEWTRUE=True, NEWFALSE=False, EMPTY_TUPLE=())
_TUPLES = _by_code(TUPLE1=1, TUPLE2=2, TUPLE3=3)


@dataclass(frozen=True)
class _Global:
    meaning: str


@dataclass
class _Built:
    """An array or a dtype, which a later instruction completes."""

    value: Any = None


@dataclass(frozen=True)
class TensorStorage:
    """Values that lie outside the pickle, in the file that holds it."""

    key: str
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Tensor:
    """The offset and the strides count values."""

    storage: TensorStorage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_pickle(data: Bytes) -> dict[str, Any]:
    """The dict that a pickle holds, with str keys. Raises ValueError with the rest of a sentence about the file."""
    with _faults_explained():
        result, _ = _run(data, None)
        if not isinstance(result, dict):
            raise pickle.UnpicklingError(f"holds a {type(result).__name__}, not the dict of a CIFAR batch.")
        return {key: finished(value) for key, value in result.items()}


def first_pickle(name: object, data: Bytes, storages: dict[str, TensorStorage] | None = None) -> tuple[Any, Bytes]:
    """What the pickle holds, whose items need `finished`, and the bytes that follow it.

    Tensors are allowed only with `storages`, to which theirs are added.
    """
    try:
        with _faults_explained():
            return _run(data, storages)
    except ValueError as error:
        raise DataError(f"{name} {error}") from None


@contextmanager
def _faults_explained() -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError as error:
        raise ValueError(str(error)) from None
    except (struct.error, EOFError):
        raise ValueError("is truncated: its pickle ends too early. Download or copy it again.") from None
    except (IndexError, KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise ValueError("is not a valid pickle. Download or copy it again.") from None


def text_of(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError(f"A name must be a string, but is a {type(value).__name__}.")
    return value if isinstance(value, str) else value.decode("latin-1")


def finished(value: Any) -> Any:
    return value.value if isinstance(value, _Built) else value


def _run(data: Bytes, storages: dict[str, TensorStorage] | None) -> tuple[Any, Bytes]:
    allowed = _ALLOWED_GLOBALS if storages is None else _ALLOWED_GLOBALS | _TORCH_GLOBALS
    memory, at, copied = data.data, 0, 0
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}
    while at < len(memory):
        code, at = memory[at], at + 1
        if code in _WITH_NUMBER:
            action, form = _WITH_NUMBER[code]
            (number,), at = form.unpack_from(memory, at), at + form.size
            if action == "push":
                stack.append(number)
            elif action == "put":
                memo[number] = stack[-1]
            elif action == "get":
                stack.append(memo[number])
            elif action != "skip":
                start, at = at, at + number
                if action == "bytes":
                    stack.append(memory[start:at].tobytes() if number < _LONG_STRING else data[start:at])
                elif at <= len(memory):
                    raw = memory[start:at]
                    stack.append(str(raw, "utf-8") if action == "text" else int.from_bytes(raw, "little", signed=True))
        elif code == pickle.STOP[0]:
            return stack.pop(), data[at:]
        elif code == pickle.BINPERSID[0] and storages is not None:
            stack.append(_storage(stack.pop(), storages))
        elif code == pickle.STACK_GLOBAL[0]:
            stack[-2:] = [_allowed(stack[-2], stack[-1], allowed)]
        elif code == pickle.MEMOIZE[0]:
            memo[len(memo)] = stack[-1]
        elif code == pickle.GLOBAL[0]:
            module, name, _ = memory[at : at + 512].tobytes().split(b"\n", 2)
            stack.append(_allowed(module, name, allowed))
            at += len(module) + len(name) + 2
        else:
            _rearrange(bytes([code]), stack, marks)
            # A few bytes can ask for another copy of a long string, again and again.
            copied += len(stack[-1]) if code == pickle.REDUCE[0] and isinstance(stack[-1], bytes | str) else 0
            if copied > 2 * len(memory):
                raise ValueError
    raise EOFError


def _rearrange(code: bytes, stack: list[Any], marks: list[int]) -> None:
    """Carry out an instruction that has no argument."""

    def popped(count: int | None = None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        items = stack[start:]
        del stack[start:]
        return items

    if code[0] in _CONSTANTS:
        stack.append(_CONSTANTS[code[0]])
    elif code[0] in _TUPLES or code == pickle.TUPLE:
        stack.append(tuple(popped(_TUPLES.get(code[0]))))
    elif code in (pickle.EMPTY_LIST, pickle.EMPTY_DICT):
        stack.append([] if code == pickle.EMPTY_LIST else {})
    elif code == pickle.MARK:
        marks.append(len(stack))
    elif code in (pickle.APPEND, pickle.APPENDS):
        items = popped(1 if code == pickle.APPEND else None)
        stack[-1].extend(items)
    elif code in (pickle.SETITEM, pickle.SETITEMS):
        items = popped(2 if code == pickle.SETITEM else None)
        keys = (str(key) if isinstance(key, int) else text_of(key) for key in items[::2])
        stack[-1].update(zip(keys, items[1::2], strict=True))
    elif code == pickle.REDUCE:
        stack.append(_called(*popped(2)))
    elif code == pickle.BUILD:
        state = stack.pop()
        if not isinstance(stack[-1], dict):  # a state dict has attributes too
            _complete(stack[-1], state)
    elif code != pickle.READONLY_BUFFER:
        raise pickle.UnpicklingError(
            f"holds the pickle instruction {code!r}, which plain data in protocols 2 to 5 never needs."
        )


def _allowed(module: Any, name: Any, allowed: dict[str, str]) -> _Global:
    dotted = f"{text_of(module)}.{text_of(name)}"
    if dotted not in allowed:
        raise pickle.UnpicklingError(
            f"is a pickle that asks for {dotted!r}, and so could run code. Only plain data and arrays are allowed."
        )
    return _Global(allowed[dotted])


def _storage(reference: tuple[Any, ...], storages: dict[str, TensorStorage]) -> TensorStorage:
    _, kind, key, _, _, *view = reference
    if view and view[0] is not None:
        raise pickle.UnpicklingError("holds a view of a storage, as torch once wrote. Save it with a newer torch.")
    storage = TensorStorage(text_of(key), np.dtype(_STORAGE_DTYPES[kind.meaning]))
    return storages.setdefault(storage.key, storage)


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any) -> Tensor:
    if not (isinstance(storage, TensorStorage) and len(shape) == len(strides) <= _MOST_AXES):
        raise TypeError
    if not all(type(number) is int and number >= 0 for number in (offset, *shape, *strides)):
        raise ValueError
    return Tensor(storage, offset, tuple(shape), tuple(strides))


def _called(function: _Global, arguments: tuple[Any, ...]) -> Any:
    if function.meaning == "reconstruct":
        return _Built()
    if function.meaning == "dict":
        if any(arguments):  # Python 2 passes the items here
            raise pickle.UnpicklingError("holds an OrderedDict from Python 2. Save it again with Python 3.")
        return {}
    if function.meaning == "tensor":
        return _tensor(*arguments[:4])
    if function.meaning == "encode":
        return arguments[0].encode("latin-1")
    if function.meaning == "scalar":
        return _array(arguments[1], arguments[0], (), "C").item()
    if function.meaning == "frombuffer":
        return _array(*arguments[:4])
    if function.meaning != "dtype" or not re.fullmatch(r"[uifb][1248]|[SU]\d{1,4}", text_of(arguments[0])):
        raise pickle.UnpicklingError("holds an array of Python objects, which could run code. Save plain numbers.")
    return _Built(np.dtype(text_of(arguments[0])))


def _complete(built: _Built, state: tuple[Any, ...]) -> None:
    if isinstance(built.value, np.dtype):
        built.value = built.value.newbyteorder(">" if text_of(state[1]) == ">" else "<")
    else:
        _, shape, dtype, fortran, raw = state
        built.value = _array(raw, dtype, shape, "F" if fortran else "C")


def _array(raw: Any, dtype: _Built, shape: tuple[int, ...], order: Any) -> Array:
    if not isinstance(dtype.value, np.dtype):
        raise TypeError
    return with_valid_text(np.frombuffer(raw, dtype.value)).reshape(shape, order=order)
