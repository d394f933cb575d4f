"""Custody addresses and their private keys. A key is decrypted for one signature at a time."""

import asyncio
import hmac
from collections.abc import Collection

from counterfoil.domain.errors import NotFoundError, UnavailableError
from counterfoil.features.chains import (
    Address,
    ChainRegistry,
    SignedTransaction,
    UnsignedTransaction,
)
from counterfoil.features.custody.infra.keepers import (
    KMS,
    EncryptionContext,
    KeyFile,
    Kms,
    get_key_path,
)
from counterfoil.features.custody.settings import CustodySettings
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.arrays import texts
from counterfoil.infra.store.postgres import Database

HOT, FUNDING = "hot", "funding"
"""The owners of the addresses that are not for deposits."""

_SELECT = "SELECT address, owner, mac FROM counterfoil_vault WHERE family = %s"
_INSERT = """
INSERT INTO counterfoil_vault VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT DO NOTHING RETURNING 1
"""
_KEY = "SELECT keeper, ciphertext FROM counterfoil_vault WHERE family = %s AND owner = %s"
_FIRST_RECORD = "SELECT state FROM counterfoil_events WHERE notification_id = 1"
_FILE_IN_USE = f"SELECT keeper FROM counterfoil_vault WHERE keeper <> '{KMS}' LIMIT 1"


class Vault:
    def __init__(
        self, settings: Settings, database: Database, keyring: Keyring, chains: ChainRegistry
    ) -> None:
        self._settings = settings.get_section(CustodySettings)
        self._database = database
        self._mac_key = keyring.derive("custody addresses")
        self._keyring = keyring
        self._chains = chains
        self._file = KeyFile(get_key_path(settings))
        self._kms = Kms(self._settings.custody_kms_key)

    async def get_or_create_address(self, chain: str, owner: str) -> Address:
        """Get or create the address of `owner`: a user or escrow id, `HOT` or `FUNDING`."""
        while not (
            owners_by_address := await self._select_addresses(chain, "AND owner = %s", owner)
        ):
            await self._create_address(chain, owner)
        (address,) = owners_by_address
        return address

    async def fetch_all_owners(self, chain: str) -> dict[Address, str]:
        """Return the owner of every custody address on `chain`."""
        return await self._select_addresses(chain, "")

    async def fetch_tier_addresses(self, chain: str) -> list[Address]:
        """Return those of the hot and funding addresses that exist."""
        return list(
            await self._select_addresses(
                chain, "AND owner = ANY (%s::text[])", texts([HOT, FUNDING])
            )
        )

    async def fetch_owners(self, chain: str, addresses: Collection[Address]) -> dict[Address, str]:
        """Return the owners of those `addresses` that are custody addresses."""
        return await self._select_addresses(
            chain, "AND address = ANY (%s::text[])", texts(addresses)
        )

    async def sign(
        self, chain: str, address: Address, unsigned: UnsignedTransaction
    ) -> SignedTransaction:
        """Sign `unsigned` with the key of `address`. Raise `NotFoundError` if there is none."""
        if not (owner := (await self.fetch_owners(chain, [address])).get(address)):
            raise NotFoundError(f"this ledger holds no key for {address}")
        adapter, context = self._chains.get_adapter(chain), self._build_context(chain, owner)
        ((keeper_name, ciphertext),) = await self._database.fetch_rows(
            _KEY, [context["family"], owner]
        )
        keeper = self._kms if keeper_name == KMS else self._file

        def sign() -> SignedTransaction:
            secret, _ = keeper.decrypt(ciphertext, context)
            if adapter.derive_address(secret) != address:
                raise UnavailableError(f"the stored key of {owner} is not that of {address}")
            return adapter.sign(unsigned, secret)

        return await asyncio.to_thread(sign)

    async def _create_address(self, chain: str, owner: str) -> None:
        adapter, context = self._chains.get_adapter(chain), self._build_context(chain, owner)
        keeper = (
            self._kms if self._settings.custody_kms_key else await self._get_verified_key_file()
        )
        # The first record distinguishes two ledgers that have the same secret and key file.
        ((first_record,),) = await self._database.fetch_rows(_FIRST_RECORD)
        seed = self._keyring.derive(f"custody seed {context['family']} {owner}") + first_record

        def generate_key() -> tuple[Address, bytes]:
            secret = keeper.generate_private_key(seed)
            return adapter.derive_address(secret), keeper.encrypt(secret, context)

        address, ciphertext = await asyncio.to_thread(generate_key)
        family = context["family"]
        row = (
            family,
            owner,
            address,
            self.compute_mac(family, owner, address),
            keeper.name(),
            ciphertext,
        )
        await self._database.fetch_rows(_INSERT, row)

    async def _get_verified_key_file(self) -> KeyFile:
        """Return the key file if it matches the stored keys; else other hosts could not sign."""
        key_file_rows = await self._database.fetch_rows(_FILE_IN_USE)
        if not (key_file_rows or self._settings.custody_key_file):
            self._file.create()
        if key_file_rows and key_file_rows[0][0] != self._file.name():
            raise UnavailableError(
                "the custody key file is not the one that this ledger's keys need"
            )
        return self._file

    async def _select_addresses(
        self, chain: str, condition: str, *values: object
    ) -> dict[Address, str]:
        """Return owners by address for the SQL `condition`. Raise if a row's MAC is invalid."""
        family = self._chains[chain].network.family.value
        rows = await self._database.fetch_rows(
            f"{_SELECT} {condition}", [family, *values], prepare=False
        )
        for address, owner, mac in rows:
            if not hmac.compare_digest(mac, self.compute_mac(family, owner, address)):
                raise UnavailableError(f"the stored {family} address of {owner} has been altered")
        return {address: owner for address, owner, _ in rows}

    def compute_mac(self, family: str, owner: str, address: Address) -> bytes:
        """Return the HMAC of an address row, which database write access alone cannot forge."""
        return hmac.digest(self._mac_key, f"{family} {owner} {address}".encode(), "sha256")

    def _build_context(self, chain: str, owner: str) -> EncryptionContext:
        return {"family": self._chains[chain].network.family.value, "owner": owner}
