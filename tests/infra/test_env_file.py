import errno
import shutil
from pathlib import Path

import pytest

from counterfoil.bootstrap import load_settings
from counterfoil.infra.settings import BadSetting
from tests.support.harness import LedgerServer

SAMPLES = Path(__file__).parents[1] / "data" / "settings"


@pytest.fixture
def env_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".env"


@pytest.mark.parametrize(
    ("file_name", "message"),
    [
        ("settings-utf16.env", ".env is not in the UTF-8 encoding"),
        ("settings-cp1252-comment.env", ".env is not in the UTF-8 encoding"),
        ("settings-unparsed-line.env", ".env, line 1: COUNTERFOIL_MAIL_FROM"),
    ],
)
def test_unreadable_file_exits_2_with_one_line(env_path, file_name, message):
    shutil.copy(SAMPLES / file_name, env_path)

    (line,) = LedgerServer(env_path.parent).cli("database-url", status=2).stderr.splitlines()

    assert message in line


def test_choice_is_case_insensitive(env_path):
    shutil.copy(SAMPLES / "settings-log-level-capitals.env", env_path)

    assert load_settings({}).log_level == "warning"
    with pytest.raises(BadSetting, match="debug, info, warning, error"):
        load_settings({"COUNTERFOIL_LOG_LEVEL": "verbose"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Comment\n\n\nCOUNTERFOIL_SMTP_URL='hunter2\n", "line 4: COUNTERFOIL_SMTP_URL"),
        ("COUNTERFOIL_SMTP_URL: hunter2", "line 1: COUNTERFOIL_SMTP_URL"),
        ("DATABASE_URL:hunter2", "line 1: DATABASE_URL"),
        ("hunter2 hunter2", "line 1: the line"),
        ("COUNTERFOIL_SECRET", "line 1"),
        ("database_url=hunter2", "expected DATABASE_URL="),
        ("COUNTERFOIL_SECERT=hunter2", "did you mean COUNTERFOIL_SECRET"),
        ("CONTERFOIL_SECRET=hunter2", "did you mean COUNTERFOIL_SECRET"),
        ("COUNTERFOIL_PORT=4000", "did you mean PORT"),
        ("COUNTERFOIL_SUMSUB_SECRET_KEY=a #hunter2", "unquoted #"),
        ("COUNTERFOIL_SUMSUB_SECRET_KEY= #hunter2", "unquoted #"),
        ("COUNTERFOIL_SUMSUB_SECRET_KEY=a${hunter2}", "not set"),
        ("P\0O\0R\0T\0", "UTF-16"),
    ],
)
def test_line_that_would_be_dropped_is_refused_without_its_value(env_path, text, message):
    env_path.write_text(text)

    with pytest.raises(BadSetting, match=message) as caught:
        load_settings({})

    assert "hunter2" not in str(caught.value)


def test_bom_comments_references_and_other_variables_are_accepted(env_path):
    env_path.with_name("workers").write_text("3", encoding="utf-8-sig")
    lines = [
        "PORT=4000 # Comment",
        "OTHER_HOST=a #b",
        "export COUNTERFOIL_DATA_DIR='${OTHER_HOST} #c'",
        "COUNTERFOIL_WORKERS_FILE=workers",
    ]
    env_path.write_text("\r\n".join(lines), encoding="utf-8-sig")

    settings = load_settings({})

    assert (settings.port, settings.data_dir, settings.workers) == (4000, "a #c", 3)


def test_directory_is_refused_unless_it_is_a_virtualenv(env_path):
    env_path.mkdir()
    with pytest.raises(BadSetting, match=r"\.env cannot be read: Is a directory"):
        load_settings({})

    (env_path / "pyvenv.cfg").touch()
    assert load_settings({}).port == 3000


def test_dangling_symlink_is_refused(env_path):
    env_path.symlink_to("missing")
    with pytest.raises(BadSetting, match=r"\.env cannot be read"):
        load_settings({})


def test_file_without_read_permission_is_refused(env_path, monkeypatch):
    def deny_read(*_, **__):  # File modes do not apply to root, as which CI runs.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "read_text", deny_read)
    with pytest.raises(BadSetting, match=r"\.env cannot be read: Permission denied"):
        load_settings({})
