"""Views of deposits, chains and chain listeners."""

from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Unit
from counterfoil.features.chains import Address, Chain, Family
from counterfoil.features.custody.domain.deposit import (
    Deposit,
    DepositStatus,
    QuarantineReason,
    derive_deposit_id,
)
from counterfoil.features.custody.infra.listeners import Checkpoint, PendingDeposit
from counterfoil.views.base import View


class TokenView(View):
    currency: str
    symbol: str
    contract: str
    decimals: int


class ChainView(View):
    name: str
    family: Family
    chain_id: int | str | None
    confirmations: int | None
    """None where the chain itself says what is final."""
    tokens: list[TokenView]


class AddressView(View):
    chain: str
    address: Address
    currencies: list[str]
    amount_due: str | None = None
    """What an escrow still lacks."""


class ListenerView(View):
    chain: str
    credited_block: int | None
    latest_block: int | None
    checked_at: Time | None
    halted: str | None
    error: str | None


class DepositView(View):
    id: Id
    status: DepositStatus
    chain: str
    currency: str
    amount: str
    user_id: Id
    escrow_id: Id | None
    address: Address
    sender: Address
    transaction: str
    block: int
    explorer_url: str | None
    created_at: Time | None = None
    quarantine_reason: QuarantineReason | None = None
    """Only for the operator."""
    recoverable: bool | None = None
    """Only for the operator: it is diverted, and its tokens stay at `address` until recovered."""
    other_senders: tuple[Address, ...] = ()
    """On Solana, the senders besides `sender` of a deposit that merges several transfers."""


def build_chain_view(chain: Chain) -> ChainView:
    tokens = [
        TokenView(chain.get_unit(t).code, t.symbol, t.contract, t.decimals) for t in chain.tokens
    ]
    return ChainView(chain.name, chain.network.family, chain.chain_id, chain.confirmations, tokens)


def build_listener_view(chain_name: str, checkpoint: Checkpoint) -> ListenerView:
    return ListenerView(
        chain_name,
        checkpoint.block,
        checkpoint.latest,
        checkpoint.checked_at,
        checkpoint.halted,
        checkpoint.error,
    )


def describe_deposit(
    chain_name: str,
    deposit: PendingDeposit | Deposit,
    unit: Unit,
    chain: Chain | None,
    *,
    operator: bool,
) -> DepositView:
    """Build the view. `chain` is None if `chain_name` is no longer configured."""
    transfer = deposit.arrival
    view = DepositView(
        derive_deposit_id(chain_name, transfer),
        DepositStatus.PENDING,
        chain_name,
        deposit.asset,
        unit.to_major(int(transfer.amount)),
        deposit.user,
        deposit.escrow,
        transfer.receiver,
        transfer.sender,
        transfer.transaction,
        transfer.block,
        chain.format_explorer_url(transfer.transaction) if chain else None,
        other_senders=transfer.other_senders,
    )
    if isinstance(deposit, Deposit):
        view.status, view.created_at = deposit.status, deposit.detected_at
        if operator:
            view.quarantine_reason = deposit.doubt
            view.recoverable = deposit.is_retained and not deposit.doubt
    return view
