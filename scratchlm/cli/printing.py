"""Results on standard output, for people or as JSON."""

from collections.abc import Iterator, Mapping, Sequence

from scratchlm.text.json_lines import to_json


def print_json(value: object) -> None:
    """Print one line of strict JSON, in which a number that is not finite is null."""
    print(to_json(value))


def print_result(result: Mapping[str, object], as_json: bool) -> None:
    """Print named values: as JSON, or one to a line."""
    if as_json:
        print_json(result)
    else:
        print(*_lines(result, ""), sep="\n")


def table(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Lines of aligned columns, under the keys as headings."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[key.replace("_", " ") for key in keys]]
    cells += [[_shown(row.get(key)) for key in keys] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _lines(result: Mapping[str, object], indent: str) -> Iterator[str]:
    for key, value in result.items():
        label = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, Mapping):
            yield label
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield label
            if any(isinstance(inner, Mapping) for inner in value[0].values()):
                for number, item in enumerate(value, 1):
                    yield from _lines({str(number): item}, indent + "  ")
            else:
                yield from (f"{indent}  {line}" for line in table(value))
        else:
            yield f"{label} {_shown(value)}"


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "-" if value is None else str(value)
