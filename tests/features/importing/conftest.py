import pytest

from counterfoil.features.importing.commands.importer import Importer
from counterfoil.features.importing.commands.options import ImportOptions
from tests.support.direct import SERVICE


@pytest.fixture
def import_csv(direct, tmp_path):
    def import_text(text, progress=lambda _: None, page_lines=2000, **options):
        path = tmp_path / "file.csv"
        path.write_text(text)
        importer = direct.engine.get(Importer)
        return direct.run(
            importer.run(SERVICE, path, ImportOptions(**options), progress, page_lines)
        )

    return import_text
