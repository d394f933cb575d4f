"""Changing the custody key keeps every address's private key usable."""

import boto3
import pytest
from click.testing import CliRunner
from eth_account import Account

from counterfoil.cli import environment, hosts
from counterfoil.domain.errors import UnavailableError
from counterfoil.features.chains.infra.adapter import UnsignedTransaction
from counterfoil.features.custody.cli import chains
from counterfoil.features.custody.infra.keepers import KeyFile
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra.settings import BadSetting
from tests.cli.test_hosts import CHAINS, check_refused, create_address, start_and_stop
from tests.features.chains.settings import replace_settings

OWNERS = "funding", "hot"
TRANSACTION = {"nonce": 0, "gas": 21_000, "gasPrice": 1, "chainId": 1}


@pytest.fixture
def kms(local_aws):
    return boto3.Session().client("kms")


@pytest.fixture
def make_settings(direct, servers, kms, tmp_path):
    def build_settings(key_type):
        settings = replace_settings(direct.settings, chains=CHAINS, redis_url=servers.redis_url)
        if key_type == "kms":
            return replace_settings(
                settings, custody_kms_key=kms.create_key()["KeyMetadata"]["Arn"]
            )
        key_path = tmp_path / f"key-{len(list(tmp_path.iterdir()))}"
        KeyFile(key_path).create()
        return replace_settings(settings, custody_key_file=str(key_path))

    return build_settings


@pytest.fixture
def run_reencrypt(monkeypatch):
    def invoke_command(settings, *arguments):
        monkeypatch.setattr(environment, "load_settings", lambda: settings)
        return CliRunner().invoke(chains, ["reencrypt", *arguments], catch_exceptions=False)

    return invoke_command


def create_addresses(settings):
    start_and_stop(settings)
    return [create_address(settings, owner) for owner in OWNERS]


def check_signatures(settings, addresses):
    async def sign_transactions(engine):
        unsigned = UnsignedTransaction(TRANSACTION, 0)
        return [
            await engine.get(Vault).sign("ethereum", address, unsigned) for address in addresses
        ]

    transactions = environment.run_with_container(settings, sign_transactions)
    assert [Account.recover_transaction(signed.raw) for signed in transactions] == addresses


def test_alias_is_repointed_and_keys_are_reencrypted_beside_a_server(
    make_settings, run_reencrypt, kms
):
    old_settings, new_settings = make_settings("kms"), make_settings("kms")
    kms.create_alias(
        AliasName="alias/custody",
        TargetKeyId=old_settings.get_section(CustodySettings).custody_kms_key,
    )
    settings = replace_settings(old_settings, custody_kms_key="alias/custody")
    addresses = create_addresses(settings)
    with hosts.register_server(settings):
        kms.update_alias(
            AliasName="alias/custody",
            TargetKeyId=new_settings.get_section(CustodySettings).custody_kms_key,
        )
        check_signatures(settings, addresses)
        with pytest.raises(BadSetting, match="stop all servers"):
            run_reencrypt(make_settings("file"))
        assert "Re-encrypted: 2. Already current: 0." in run_reencrypt(settings).stdout
        assert "Re-encrypted: 0. Already current: 2." in run_reencrypt(settings).stdout
    kms.disable_key(KeyId=old_settings.get_section(CustodySettings).custody_kms_key)
    check_signatures(settings, addresses)


@pytest.mark.parametrize("old_type", ["file", "kms"])
@pytest.mark.parametrize("new_type", ["file", "kms"])
def test_old_key_is_not_needed_after_reencryption(
    make_settings, run_reencrypt, kms, old_type, new_type
):
    old_settings, new_settings = make_settings(old_type), make_settings(new_type)
    addresses = create_addresses(old_settings)
    if old_type == "file":
        with pytest.raises(BadSetting, match="--old-key-file"):
            run_reencrypt(new_settings)
        result = run_reencrypt(
            new_settings,
            "--old-key-file",
            old_settings.get_section(CustodySettings).custody_key_file,
        )
        check_refused(old_settings, "COUNTERFOIL_CUSTODY")
    else:
        result = run_reencrypt(new_settings)
        kms.disable_key(KeyId=old_settings.get_section(CustodySettings).custody_kms_key)
    assert (result.exit_code, "Re-encrypted: 2." in result.stdout) == (0, True)
    start_and_stop(new_settings)
    check_signatures(new_settings, addresses)


def test_partial_move_from_kms_to_a_file_is_usable_and_resumes(
    make_settings, run_reencrypt, kms, direct
):
    first_settings, second_settings = make_settings("kms"), make_settings("kms")
    file_settings = make_settings("file")
    addresses = [create_address(first_settings, "funding"), create_address(second_settings, "hot")]
    check_refused(file_settings, "COUNTERFOIL_CUSTODY_KMS_KEY")
    with pytest.raises(BadSetting, match="name the new key"):
        run_reencrypt(replace_settings(file_settings, custody_key_file=None))
    kms.disable_key(KeyId=first_settings.get_section(CustodySettings).custody_kms_key)
    result = run_reencrypt(file_settings)
    assert (result.exit_code, "the key of funding" in result.stderr) == (1, True)
    kms.enable_key(KeyId=first_settings.get_section(CustodySettings).custody_kms_key)
    with hosts.register_server(file_settings):
        check_signatures(file_settings, addresses)
        assert "Re-encrypted: 1. Already current: 1." in run_reencrypt(file_settings).stdout
    assert direct.sql("SELECT owner FROM counterfoil_vault WHERE keeper = 'kms'") == []


def test_ciphertext_of_another_owner_fails_its_encryption_context(make_settings, direct):
    settings = make_settings("kms")
    addresses = create_addresses(settings)
    direct.sql(
        "UPDATE counterfoil_vault"
        " SET ciphertext = (SELECT ciphertext FROM counterfoil_vault WHERE owner = 'hot')"
    )
    with pytest.raises(UnavailableError, match="funding: InvalidCiphertextException"):
        check_signatures(settings, addresses)
