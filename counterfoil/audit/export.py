"""Log exports: one record per line, byte for byte, and the checkpoint that covers them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import LogIntegrityError

EVENTS_FILENAME = "events.jsonl"
CHECKPOINT_FILENAME = "checkpoint"
_PAGE_BYTES = 2**19


def write_export(output_directory: Path, pages: Iterable[Sequence[bytes]], note: str) -> None:
    """Write `pages`, then the checkpoint `note`, so that a truncated export fails verification."""
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (output_directory / EVENTS_FILENAME).open("xb") as file:
        for lines in pages:
            file.write(b"\n".join([*lines, b""]))
    (output_directory / CHECKPOINT_FILENAME).write_bytes(note.encode())


def read_note(path: Path) -> str:
    """Read a signed note. Invalid UTF-8 is replaced, so signature verification then fails."""
    return path.read_bytes().decode(errors="replace")


class Export:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @property
    def note(self) -> str:
        return read_note(self._get_file_path(CHECKPOINT_FILENAME))

    def iterate_pages(self) -> Iterator[list[bytes]]:
        """Yield the lines of the events file in pages of about `_PAGE_BYTES`."""
        with self._get_file_path(EVENTS_FILENAME).open("rb") as file:
            if file.readline().endswith(b"\r\n"):
                raise LogIntegrityError(
                    1, "its line end has been changed to CRLF: copy exports as binary"
                )
            file.seek(0)
            while block := file.read(_PAGE_BYTES) + file.readline():
                yield block.removesuffix(b"\n").split(b"\n")

    def _get_file_path(self, name: str) -> Path:
        if not (path := self.directory / name).is_file():
            raise VerificationError(
                f"{self.directory} is not a whole export: it has no file `{name}`"
            )
        return path
