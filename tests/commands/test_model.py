"""Stateful property test of the real writer against the reference model."""

from datetime import UTC, datetime, timedelta
from itertools import count

from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from counterfoil.commands.accounting.assets import RegisterAsset
from counterfoil.commands.write_path.batch import CommandEnvelope, Failure, Submission
from counterfoil.domain.wallet import Wallet
from counterfoil.features.fx.commands.desk import EnableFx, FxTerms, SetRates, TableTerms
from counterfoil.features.fx.commands.quotes import FetchedRates
from counterfoil.features.fx.domain.desk import FxDesk, RateTable, Source
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.projector import Projector
from tests.commands.model import (
    DAY_COUNT,
    DECIMALS,
    FX_LIMIT,
    FX_RATE,
    FX_SPREAD,
    Account,
    Model,
    ModelRejectionError,
    build_step_strategy,
    overdraft_limits,
    wallet_types,
)
from tests.support.direct import SERVICE
from tests.support.harness import make_unique_name

REQUIRED_OUTCOMES = {
    "ALREADY_REVERSED",
    "CAPTURE",
    "FX",
    "FX_QUOTE_ALREADY_USED",
    "IDEMPOTENCY_KEY_MISMATCH",
    "INSUFFICIENT_FUNDS",
    "INVALID_STATE",
    "PERIOD_CLOSED",
    "REFUND",
    "UNBALANCED",
    "replayed",
}


class LedgerStateMachine(RuleBasedStateMachine):
    """Each run uses its own assets and dates, so that all runs can share one database."""

    def __init__(self, direct, engines, observed_outcomes, first_day):
        super().__init__()
        self.direct, self.engines, self.observed_outcomes = direct, engines, observed_outcomes
        self.model = Model(first_day)
        self.submitted_steps = []
        self.first_events_by_key = {}

    @initialize(terms=st.lists(st.tuples(wallet_types, overdraft_limits), min_size=4, max_size=4))
    def initialize_ledger(self, terms):
        for decimals in DECIMALS:
            asset = make_unique_name("X").upper()
            self.direct.execute(RegisterAsset(asset, decimals))
            self.model.decimals[asset] = decimals
        for index, (wallet_type, limit) in enumerate(terms):
            self.open_wallet(index % len(DECIMALS), wallet_type, limit)
        self.enable_fx(*self.model.decimals)
        self.start_position = self.direct.head()

    def enable_fx(self, base, quote_asset):
        model, execute = self.model, self.direct.execute
        table = execute(SetRates(TableTerms(base, {quote_asset: FX_RATE}))).state(RateTable)
        model.rates = FetchedRates(Source.TABLE, table.rates)
        fx_limits = {asset: model.to_major_units(asset, FX_LIMIT) for asset in (base, quote_asset)}
        desk = execute(EnableFx(FxTerms(Source.TABLE, FX_SPREAD, 3600, fx_limits))).state(FxDesk)
        model.fx_wallets = desk.policy.wallets
        for asset, wallet in model.fx_wallets.items():
            model.accounts[wallet] = Account(asset, "EQUITY", FX_LIMIT)

    @precondition(lambda self: len(self.model.accounts) < 8)
    @rule(
        asset_index=st.integers(0, len(DECIMALS) - 1),
        wallet_type=wallet_types,
        limit=overdraft_limits,
    )
    def open_wallet(self, asset_index, wallet_type, limit):
        asset = list(self.model.decimals)[asset_index]
        overdraft_limit = "unlimited" if limit is None else self.model.to_major_units(asset, limit)
        wallet = self.direct.wallet(asset, type=wallet_type, overdraft_limit=overdraft_limit)
        self.model.accounts[wallet] = Account(asset, wallet_type.name, limit)

    @rule(data=st.data(), writer=st.integers(0, 1))
    def submit_command(self, data, writer):
        self.submit(writer, [[(make_unique_name(), data.draw(build_step_strategy(self.model)))]])

    @rule(data=st.data(), writer=st.integers(0, 1), atomic=st.booleans())
    def submit_batch(self, data, writer, atomic):
        item = st.tuples(st.builds(make_unique_name), build_step_strategy(self.model))
        if self.submitted_steps:
            item |= st.sampled_from(self.submitted_steps)
        items = data.draw(st.lists(item, min_size=2, max_size=6))
        self.submit(writer, [items] if atomic else [[batch_item] for batch_item in items])

    @precondition(lambda self: self.submitted_steps)
    @rule(data=st.data(), writer=st.integers(0, 1), changed=st.booleans())
    def reuse_idempotency_key(self, data, writer, changed):
        key, step = data.draw(st.sampled_from(self.submitted_steps))
        self.submit(
            writer, [[(key, data.draw(build_step_strategy(self.model)) if changed else step)]]
        )

    def submit(self, writer, groups):
        envelope_groups = [
            [
                CommandEnvelope(step.build_command(self.model), self.direct.claim(key, step))
                for key, step in group
            ]
            for group in groups
        ]
        bus = self.engines[writer].bus
        group_results = self.direct.run(bus.execute_many(Submission(SERVICE, envelope_groups)))
        for group, group_result in zip(groups, group_results, strict=True):
            self.submitted_steps += group
            code = group_result.error.code if isinstance(group_result, Failure) else None
            self.observed_outcomes.add(code)
            try:
                self.model, retried = self.model.apply_group(group)
            except ModelRejectionError as rejection:
                expected = rejection.args[0]
            else:
                expected = None
            assert code == expected
            if code is None:
                assert [result.replayed for result in group_result] == retried
                for (key, _), result in zip(group, group_result, strict=True):
                    self.observed_outcomes.add("replayed" if result.replayed else None)
                    assert (
                        self.first_events_by_key.setdefault(key, result.recorded_events)
                        == result.recorded_events
                    )
                    self.model.record_generated_ids(key, result.recorded_events)
                    self.observed_outcomes.update(
                        getattr(recorded.event, "kind", None) for recorded in result.recorded_events
                    )

    @invariant()
    def check_snapshots_and_projection_match_model(self):
        async def read_wallet_states(wallet):
            engine = self.direct.engine
            return await engine.snapshots.find(Wallet, wallet), await engine.balances.wallet(wallet)

        store = self.direct.store
        Projector(store.tail, store.tracking, {BALANCES.schema: BALANCES}).catch_up(
            self.direct.head()
        )
        for wallet, account in self.model.accounts.items():
            for wallet_state in self.direct.run(read_wallet_states(wallet)):
                assert (wallet_state.balance_minor, wallet_state.held_minor) == (
                    account.balance,
                    account.held,
                )

    @invariant()
    def check_log_matches_model_movements(self):
        positions = range(self.start_position + 1, self.direct.head() + 1)
        assert self.model.movements == [
            [(posting.wallet, int(posting.amount)) for posting in recorded.event.postings]
            for recorded in self.direct.run(self.direct.engine.log.fetch_events(positions))
            if recorded.event.topic == "transfer.posted"
        ]


def test_ledger_matches_reference_model(direct):
    engines, observed_outcomes = (direct.engine, direct.new_engine()), set()
    first_days = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(n) for n in count(0, DAY_COUNT))

    # Hypothesis samples constants from imported modules, so no fixed seed guarantees coverage.
    for seed_value in range(12):
        run_state_machine_as_test(
            seed(seed_value)(
                lambda: LedgerStateMachine(direct, engines, observed_outcomes, next(first_days))
            ),
            settings=settings(max_examples=12, stateful_step_count=40, phases=[Phase.generate]),
        )
        if observed_outcomes >= REQUIRED_OUTCOMES:
            break

    assert len(direct.chain()) == direct.head()
    assert observed_outcomes >= REQUIRED_OUTCOMES
