"""Importing files."""

from counterfoil.features.importing.commands.importer import Importer, ImportReport
from counterfoil.features.importing.commands.options import ImportOptions
from counterfoil.http.access import SERVICES
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.routing import Routes
from counterfoil.http.uploads import Upload

routes = Routes("Ledger")


@routes("POST /ledger/imports", SERVICES, key=Key.IGNORED)
async def import_file(
    call: RequestContext, query: ImportOptions, upload: Upload, *, importer: Importer
) -> ImportReport:
    """Post a CSV file of transfers or of journal lines, sent as the body.

    Nothing is posted from a file with errors, which `error.faults` lists by row and column.
    The same file may safely be sent again. One that overlaps an earlier import is refused, unless
    `overlap` says what to do. `columns` reports how each column was read.
    """
    return await importer.run(call.caller.actor, upload.path, query)
