"""Reads the Specially Designated Nationals list, from the CSV files that OFAC publishes."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.compliance.domain.sanctions import Entry

_EMPTY = "-0-"
_END_OF_FILE = "\x1a"
_match_number = re.compile("[0-9]{1,9}").fullmatch
_ADDRESS = re.compile(r"Digital Currency Address\s*-\s*\w+\s+([\w:]+)")
_WEAK_ALIAS = re.compile(r"[afn]\.k\.a\. '([^;]+?)'(?=;|\.?$)")


def read_sdn_list(directory: Path) -> list[Entry]:
    """Parse sdn.csv, alt.csv and sdn_comments.csv in `directory`, ordered by entry number."""
    cells_by_number: dict[int, list[str]] = {}
    for number, cells in _read_rows(directory, "sdn.csv", 12):
        if number in cells_by_number or not cells[1].strip():
            raise InvalidInputError(f"sdn.csv: entry {number} is duplicated, or has no name")
        cells_by_number[number] = cells
    if not cells_by_number:
        raise InvalidInputError("sdn.csv has no entries")
    aliases = defaultdict(list)
    for number, cells in _read_rows(directory, "alt.csv", 5, cells_by_number):
        aliases[number].append(cells[3])
    for number, cells in _read_rows(directory, "sdn_comments.csv", 2, cells_by_number):
        cells_by_number[number][11] += cells[
            1
        ]  # Long remarks are split, even in the middle of a word.
    return [
        _build_entry(number, cells_by_number[number], aliases[number])
        for number in sorted(cells_by_number)
    ]


def _build_entry(number: int, cells: list[str], aliases: list[str]) -> Entry:
    """Build an entry from the `cells` of its sdn.csv row and its `aliases` from alt.csv."""
    name, kind, programs, remarks = (cells[column].strip() for column in (1, 2, 3, 11))
    names = (raw_name.strip() for raw_name in (name, *aliases, *_WEAK_ALIAS.findall(remarks)))
    return Entry(
        number,
        kind or "organisation",
        programs.replace("] [", ", "),
        list(dict.fromkeys(filter(None, names))),
        list(dict.fromkeys(_ADDRESS.findall(remarks))),
    )


def _read_rows(
    directory: Path, file_name: str, column_count: int, known_numbers: Collection[int] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the entry number and cells of each row. Numbers must be in `known_numbers`, if set."""
    rows = csv.reader(io.StringIO(_read_text(directory, file_name), newline=""), strict=True)
    try:
        for cells in filter(None, rows):
            if len(cells) != column_count or not _match_number(cells[0]):
                raise csv.Error(f"expected {column_count} columns, starting with an entry's number")
            if known_numbers is not None and int(cells[0]) not in known_numbers:
                raise csv.Error(f"sdn.csv has no entry {cells[0]}, so it is truncated or older")
            yield int(cells[0]), ["" if cell.strip() == _EMPTY else cell for cell in cells]
    except csv.Error as error:
        raise InvalidInputError(f"{file_name}, line {rows.line_num}: {error}") from None


def _read_text(directory: Path, file_name: str) -> str:
    """Return the text of `file_name`, matched in any case, without its end-of-file marker."""
    path = next((path for path in directory.iterdir() if path.name.lower() == file_name), None)
    if path is None:
        raise InvalidInputError(
            f"{directory} has no {file_name}: it needs sdn.csv, alt.csv and sdn_comments.csv"
        )
    content = path.read_bytes()
    if b"\x00" in content:
        raise InvalidInputError(f"{file_name} is not a CSV file as OFAC publishes it")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")
    return text.rstrip().removesuffix(_END_OF_FILE)
