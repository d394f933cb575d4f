"""Files in an S3 bucket. Credentials, region and endpoint are found as by any AWS client."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.files.store import FileStore, Readable

_CLIENT_CONFIG = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})

log = logging.getLogger(__name__)


class S3FileStore(FileStore):
    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url.removeprefix("s3://").rstrip("/").partition("/")
        self._prefix = prefix and prefix + "/"
        self._s3 = boto3.Session().client("s3", config=_CLIENT_CONFIG)

    def _put_file(self, key: str, source: Path) -> None:
        with source.open("rb") as content, _translate_s3_errors():
            self._s3.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content)

    def _open_file(self, key: str) -> Readable | None:
        with _translate_s3_errors():
            try:
                return self._s3.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"]
            except self._s3.exceptions.NoSuchKey:
                return None

    def _delete_file(self, key: str) -> None:
        with _translate_s3_errors():
            self._s3.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def _delete_prefix(self, prefix: str) -> None:
        paginator = self._s3.get_paginator("list_objects_v2")
        with _translate_s3_errors():
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for s3_object in page.get("Contents", ()):
                    self._delete_file(s3_object["Key"].removeprefix(self._prefix))


@contextmanager
def _translate_s3_errors() -> Iterator[None]:
    """Log a botocore error from the block, and raise `UnavailableError` instead."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        log.warning("the file store failed: %s", error)
        raise UnavailableError("the file store cannot be reached") from None
