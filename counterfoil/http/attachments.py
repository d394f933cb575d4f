"""Files that users upload and download. The log holds each one's hash, and the store its bytes."""

from collections.abc import AsyncIterator, Callable

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import InvalidInputError
from counterfoil.http.call import RequestContext
from counterfoil.http.streaming import Stream
from counterfoil.http.uploads import Upload
from counterfoil.infra.files.store import FileStore

_SIGNATURES = {b"%PDF-": "pdf", b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpg"}


async def store_upload_and_execute(
    call: RequestContext,
    files: FileStore,
    upload: Upload,
    get_storage_key: Callable[[CommandResult], str],
    command: Command,
) -> CommandResult:
    """Dry-run `command`; if it succeeds, store `upload` and then execute `command`.

    `get_storage_key` maps the dry run's result to the file's key in the store.
    """
    if not upload.size_bytes:
        raise InvalidInputError("the file is empty")
    dry_run_result = await call.execute_dry_run(command)
    if not dry_run_result.replayed:
        await files.put(get_storage_key(dry_run_result), upload.path)
    return await call.execute(command)


async def stream_attachment(
    call: RequestContext, files: FileStore, storage_key: str, name: str
) -> Stream[None]:
    """Stream `storage_key` as an attachment, typed by its signature and never executable."""
    remaining_chunks = files.get(storage_key)
    first_chunk = await anext(remaining_chunks, b"")

    async def iterate_chunks() -> AsyncIterator[bytes]:
        yield first_chunk
        async for chunk in remaining_chunks:
            yield chunk

    extension = next(
        (
            extension
            for signature, extension in _SIGNATURES.items()
            if first_chunk.startswith(signature)
        ),
        "bin",
    )
    call.response.set_headers({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
    return Stream(iterate_chunks(), name, extension)
