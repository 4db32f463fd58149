"""PyYAML's safe loader, made to refuse duplicate keys and to read numbers as TOML and JSON do."""

import re
from typing import Any

import yaml

_MOST_VALUES = 1_000_000


class _StrictLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check(node)
        return super().construct_document(node)


def _whole_number(loader: _StrictLoader, node: yaml.ScalarNode) -> int:
    if re.fullmatch(r"[-+]?0[0-9_]+|.*:.*", node.value):
        raise ValueError(f"YAML reads {node.value} in base 8 or 60 {_at(node.start_mark)}. Write a plain number")
    return loader.construct_yaml_int(node)


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _whole_number)
# YAML 1.1 takes 1e-3 for text.
_StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse(content: bytes) -> Any:
    try:
        return yaml.load(content, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        remedy = ". A config holds plain values, and runs no code" * ("constructor for the tag" in problem)
        raise ValueError(f"{problem} {_at(error.problem_mark)}{remedy}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{str(error).splitlines()[0]}. Save it as UTF-8 text") from None
    except OverflowError:
        raise ValueError("a number is too large") from None
    except (LookupError, AttributeError, TypeError):  # what the constructors raise for `!!bool maybe` and the like
        raise ValueError("a value does not suit the !! tag before it. Leave out the tag") from None


def _at(mark: Any) -> str:
    return f"(at line {mark.line + 1}, column {mark.column + 1})"


def _check(document: yaml.Node) -> None:
    """Aliases count each time that they are used: a few lines of them can stand for billions of values."""
    waiting, count = [document], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        if (count := count + len(node.value)) > _MOST_VALUES:
            raise ValueError(f"it comes to over {_MOST_VALUES:,} values. Look for an alias that holds itself or many")
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
            continue
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"a key must be a word {_at(key.start_mark)}")
            if key.value in seen:
                raise ValueError(f"The key {key.value!r} is given twice {_at(key.start_mark)}. Keep one")
            seen.add(key.value)
            waiting.append(value)
