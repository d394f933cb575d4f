import asyncio
import json

import boto3
import pytest

from counterfoil.bootstrap import load_settings
from counterfoil.domain.errors import NotFoundError, UnavailableError
from counterfoil.infra.files.folder import LocalFileStore
from counterfoil.infra.files.s3 import S3FileStore
from counterfoil.infra.settings import BadSetting
from tests.support.harness import make_unique_name

SECRET = "hunter2" * 5


@pytest.fixture(autouse=True)
def _use_local_aws(local_aws, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["folder", "bucket"])
def file_store(request, tmp_path):
    if request.param == "folder":
        return LocalFileStore(tmp_path / "files")
    boto3.Session().client("s3").create_bucket(Bucket=(name := make_unique_name()))
    return S3FileStore(f"s3://{name}/ledger/")


async def read_file(file_store, key):
    return b"".join([chunk async for chunk in file_store.get(key)])


def test_store_saves_streams_and_deletes_files(file_store, tmp_path):
    source, content = tmp_path / "scan", bytes(range(256)) * 3000
    source.write_bytes(content)

    async def exercise_store():
        for key in ("users/a/1", "users/a/2", "users/ab/1", "users/ab/2"):
            await file_store.put(key, source)
        for _ in range(2):
            await file_store.delete_prefix("users/a/")
            await file_store.delete("users/ab/2")
        assert await read_file(file_store, "users/ab/1") == content
        for key in ("users/a/1", "users/a/2", "users/ab/2"):
            with pytest.raises(NotFoundError):
                await read_file(file_store, key)
        for prefix in ("", "users/", "users//", "users/../", "users/a/../"):
            with pytest.raises(ValueError, match="not a valid file key"):
                await file_store.delete_prefix(prefix)

    asyncio.run(exercise_store())


def test_a_missing_bucket_is_an_outage_and_not_a_missing_file():
    with pytest.raises(UnavailableError):
        asyncio.run(read_file(S3FileStore("s3://no-such-bucket"), "users/a/1"))


def test_setting_is_read_from_a_file_unless_set_directly(tmp_path):
    (tmp_path / "secret").write_text(SECRET + "\n")
    (tmp_path / "empty").write_text("\n")
    assert load_settings({"COUNTERFOIL_SECRET_FILE": "secret"}).secret == SECRET
    assert load_settings({"PORT": "81", "PORT_FILE": "absent"}).port == 81
    for name, file, message in (
        ("COUNTERFOIL_SECRET_FILE", "absent", "cannot be read: No such file"),
        ("COUNTERFOIL_SECRET_FILE", "empty", "is empty"),
        ("COUNTERFOIL_SECERT_FILE", "secret", "is not a setting"),
        ("PORT_FILE", "secret", "PORT is not valid"),
        ("COUNTERFOIL_SUMSUB_LEVEL_FILE", "secret", "also needs COUNTERFOIL_SUMSUB_APP_TOKEN"),
    ):
        with pytest.raises(BadSetting, match=message) as raised:
            load_settings({name: file})
        assert SECRET not in str(raised.value)


def test_a_setting_comes_from_secrets_manager():
    manager = boto3.Session().client("secretsmanager")
    arn = manager.create_secret(Name="plain", SecretString=SECRET)["ARN"]
    manager.create_secret(Name="many", SecretString=json.dumps({"port": 81}))
    settings = load_settings({"COUNTERFOIL_SECRET_AWS": arn, "PORT_AWS": "many#port"})
    assert (settings.secret, settings.port) == (SECRET, 81)
    for reference in ("absent", "many#other", "plain#port"):
        with pytest.raises(BadSetting, match=r"^PORT_AWS cannot be read") as raised:
            load_settings({"PORT_AWS": reference})
        assert SECRET not in str(raised.value)
