"""Small changes to a file, of the kinds that trip parsers: odd numbers, odd values, and lost or repeated pieces."""

import re

_NUMBERS = (0, 1, 2, 3, 4, 127, 128, 255, 256, 2**15, 2**24, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, -1, -2)
_FLOAT_BITS = (0x7F800000, 0x7F800001, 0x7F7FFFFF, 0x7FF0000000000001, 0x7FEFFFFFFFFFFFFF)
_WORDS = (
    *(b"%d" % number for number in (*_NUMBERS, 2**64, 10**30, 10**400)),
    *b'0.5 -0.5 1e-320 5e-324 1e-30 1e38 1e308 -1e308 1e999 nan NaN Infinity true false null [] {} () "" "a"'.split(),
    *rb'[0] [[]] [1,2] [1e308,1e308] [null] {"a":1} "~nobody-" "\u0000" "\ud800" "." "images/" 2001-01-01 " ,'.split(),
    b'"%b/images/a"' % (b"x" * 300),
    b"[" * 2000,
    b"9" * 5000,
)
_NUMBER = re.compile(rb"-?\d[\d.e]*")
_TOKEN = re.compile(rb"""-?\d[\d.e]*|"[^"\n]{0,60}"|'[^'\n]{0,60}'|[A-Za-z_]{2,30}""")
_LIST = re.compile(rb"\[[^][]*\]|\{[^{}]*\}|\([^()]*\)")


def mutated(data, rng):
    result = bytearray(data)
    is_text = data.isascii() and b"\0" not in data
    for _ in range(rng.choice((1, 1, 1, 1, 1, 2, 3))):
        change = _swap_token if rng.random() < (0.8 if is_text else 0.2) else _change_bytes
        change(result, rng)
    return bytes(result)


def _swap_token(data, rng):
    tokens = list(rng.choices((_NUMBER, _TOKEN, _LIST), (4, 5, 1))[0].finditer(bytes(data)))
    if rng.random() < 0.9:  # a changed key ends most inputs early
        tokens = [token for token in tokens if not data.startswith((b":", b" ="), token.end())]
    if tokens:
        start, end = rng.choice(tokens).span()
        data[start:end] = rng.choice(_WORDS) if rng.random() < 0.7 else rng.choice(tokens)[0]


def _change_bytes(data, rng):
    near_an_end = min(int(rng.expovariate(1 / 40)), len(data))  # where headers and directories lie
    at = rng.choice((near_an_end, len(data) - near_an_end, rng.randint(0, len(data)), rng.randint(0, len(data))))
    size, choice = rng.choice((1, 1, 2, 4, 4, 8)), rng.random()
    if choice < 0.5:
        number = rng.choice(_NUMBERS + _FLOAT_BITS) % 256**size
        data[at : at + size] = number.to_bytes(size, rng.choice(("little", "big")))[: len(data) - at]
    elif choice < 0.8:
        data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    elif choice < 0.87:
        del data[at : at + size]
    elif choice < 0.95:
        data[at:at] = data[rng.randint(0, len(data)) :][: rng.randint(1, 40)]
    else:
        del data[at:]
