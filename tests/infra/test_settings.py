from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.bootstrap import load_settings
from counterfoil.infra.settings import BadSetting, Settings, load_secret


@pytest.fixture(autouse=True)
def _use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "hunter2"),
        ("PORT", "65536"),
        ("COUNTERFOIL_WORKERS", "-1"),
        ("COUNTERFOIL_LOG_LEVEL", "loud"),
        ("COUNTERFOIL_SECRET", "hunter2"),
        ("COUNTERFOIL_SECERT", "hunter2"),
        ("DATABASE_URL", "mysql://root:hunter2@localhost/books"),
        ("REDIS_URL", "http://:hunter2@localhost"),
        ("REDIS_URL", "redis://:hunter2@localhost:port"),
        ("REDIS_URL", "redis://:hunter2@localhost?colour=red"),
    ],
)
def test_invalid_setting_error_names_the_variable_and_omits_secrets(name, value):
    with pytest.raises(BadSetting, match=f"^{name} ") as raised:
        load_settings({name: value})

    assert "hunter2" not in str(raised.value)


def test_the_environment_overrides_the_env_file(tmp_path):
    (tmp_path / ".env").write_text("PORT=4000\nCOUNTERFOIL_WORKERS=3\n")

    settings = load_settings({"PORT": "5000"})
    assert settings == Settings(port=5000, workers=3, sections=load_settings({}).sections)


def test_an_empty_variable_unsets_what_the_env_file_set(tmp_path):
    (tmp_path / ".env").write_text("DATABASE_URL=postgresql:///books\n")

    assert load_settings({"DATABASE_URL": ""}).database_url is None


def test_settings_do_not_show_their_secret():
    settings = Settings(secret="s" * 32)
    assert settings.secret not in repr(settings)


def test_concurrent_starts_generate_one_private_secret():
    settings = Settings()
    assert load_secret(settings, create=False) is None

    with ThreadPoolExecutor(4) as pool:
        (secret,) = set(pool.map(lambda _: load_secret(settings, create=True), range(4)))

    assert (settings.data_path / "secret").stat().st_mode & 0o777 == 0o600
    assert secret != load_secret(Settings(data_dir="other"), create=True)
