"""Synchronous wrapper of a chain adapter, for tests."""

import asyncio
import inspect
from contextlib import contextmanager
from secrets import token_bytes
from uuid import uuid4

import msgspec

from counterfoil.features.chains.domain import Payment
from counterfoil.features.chains.infra.registry import ChainRegistry
from counterfoil.features.chains.settings import Chain, ChainSettings


class WatchedAddresses(set):
    async def filter_watched(self, addresses):
        return self & addresses


class AdapterDriver:
    def __init__(self, chain, adapter, runner):
        self._chain, self._adapter, self._runner = chain, adapter, runner
        self._secrets = {}

    def __getattr__(self, name):
        def call(*args, **options):
            result = getattr(self._adapter, name)(*args, **options)
            return self._runner.run(result) if inspect.iscoroutine(result) else result

        return call

    def list_arrivals_since(self, block, *watched):
        return self.fetch_arrivals(block + 1, self.fetch_heads().latest, WatchedAddresses(watched))

    def create_payment(self, contract, minor, *, held=1000):
        """Return a payment from a new address with 100 coins and `held` token minor units."""
        secret = token_bytes(32)
        sender = self.derive_address(secret)
        self._secrets[sender] = secret
        decimals = msgspec.convert(self._chain.config, Chain).coin.decimals
        self._chain.give_coin(sender, 100 * 10**decimals)
        if contract:
            self._chain.pay(contract, [(sender, held)])
        self._chain.finalise()
        return Payment(sender, self._chain.new_address(), contract, str(minor), str(uuid4()))

    def sign_payment(self, payment, *previous_attempts):
        unsigned = self.prepare(payment, previous_attempts)
        return unsigned and self.sign(unsigned, self._secrets[payment.sender])

    def settle_payment(self, payment):
        """Sign, broadcast and finalise `payment`, and return its outcome."""
        signed = self.sign_payment(payment)
        self.broadcast(signed)
        self._chain.finalise()
        return self.fetch_outcome(payment, [signed])


@contextmanager
def open_driver(chain, **config_overrides):
    config = msgspec.convert(chain.config | config_overrides, Chain)
    chains = ChainRegistry(ChainSettings())
    chains[config.name] = config
    with asyncio.Runner() as runner:
        try:
            yield AdapterDriver(chain, chains.get_adapter(config.name), runner)
        finally:
            runner.run(chains.aclose())
