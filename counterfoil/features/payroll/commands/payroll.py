"""Submitting a payroll, paying it one chunk at a time, and cancelling it."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from msgspec import Meta, field

from counterfoil.commands import fields
from counterfoil.commands.accounting.payments import authorize_payment
from counterfoil.commands.accounting.transfers import build_description_data, resolve_sender_wallet
from counterfoil.commands.accounting.wallets import format_user_wallet_name, get_or_open_main_wallet
from counterfoil.commands.principals.users import get_user_by_verified_email
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain import hold
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.compliance import check_party
from counterfoil.domain.errors import (
    ConflictError,
    DomainError,
    DuplicatePaymentError,
    InvalidInputError,
)
from counterfoil.domain.hold import Hold, HoldReleased, HoldStatus
from counterfoil.domain.model import Id, LedgerState, Time, make_not_found_error
from counterfoil.domain.money import CEILING_MINOR, Digits, Unit
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import OPERATORS, Actor, User, format_email_alias
from counterfoil.domain.velocity import add_usage
from counterfoil.domain.wallet import (
    Turnover,
    Wallet,
    check_wallet_usable,
    format_main_wallet_alias,
    format_wallet_alias,
    make_overflow_error,
    normalize_wallet_reference,
)
from counterfoil.features.payroll.domain import payroll
from counterfoil.features.payroll.domain.duplicates import (
    ComparisonScope,
    Payment,
    get_comparison_scope,
    get_index_key,
    get_indexed_jobs,
)
from counterfoil.features.payroll.domain.payroll import (
    Payroll,
    PayrollSubmitted,
    Settlement,
    SheetListed,
    SheetSettled,
)

MAX_ITEMS = 100_000
SHEET_ITEMS = 500
"""Items paid per commit: enough to amortize its cost, and few enough not to delay other writes."""

DuplicatePolicy = Literal["refuse", "skip", "pay"]


class PayrollItem(Input):
    employee_email: fields.Email
    amount: fields.Amount

    def __post_init__(self) -> None:
        self.employee_email = fields.email(self.employee_email, "employeeEmail")


class PayrollTerms(Input, kw_only=True):
    employer_wallet_id: WalletReference
    currency: fields.Currency
    pay_at: fields.Moment | None = None
    description: fields.Text | None = None
    dry_run: bool = False
    on_duplicate: DuplicatePolicy = "refuse"

    def __post_init__(self) -> None:
        self.employer_wallet_id = normalize_wallet_reference(
            self.employer_wallet_id, "employerWalletId"
        )
        self.currency = fields.currency(self.currency)


class PayrollRequest(PayrollTerms, kw_only=True):
    items: Annotated[list[PayrollItem], Meta(min_length=1, max_length=MAX_ITEMS)]


def convert_item_amounts(items: Sequence[PayrollItem], unit: Unit) -> list[int]:
    """Return the amounts in minor units. An `InvalidInputError` names the item's index."""
    amounts: list[int] = []
    try:
        for item in items:
            amounts.append(unit.to_minor(item.amount))
    except InvalidInputError as error:
        raise error.prefix_path(f"items[{len(amounts)}]", ".") from None
    return amounts


class ComparisonRequiredError(ConflictError):
    """The caller must compare the payroll with the jobs of `scope`, and submit it again."""

    def __init__(self, scope: ComparisonScope) -> None:
        super().__init__("the payroll was not compared with the employer's earlier jobs")
        self.scope = scope


class SubmitPayroll(Command):
    """Amounts are parsed and duplicates matched beforehand, to keep the append lock short.

    The writer verifies that `compared_jobs` includes every job that could hold a duplicate.
    """

    terms: PayrollTerms
    emails: list[str]
    amounts_minor: list[int]
    compared_jobs: ComparisonScope = ComparisonScope()
    duplicates: dict[int, Payment] = field(default_factory=dict)
    """By item index, the matching payments of `compared_jobs`."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Reject or skip duplicates, place a hold for the total, and record the job's chunks."""
        terms, emails, amounts_minor = self.terms, self.emails, self.amounts_minor
        wallet = resolve_sender_wallet(
            unit_of_work, terms.employer_wallet_id, terms.currency, "employerWalletId"
        )
        pay_at = payroll.resolve_pay_time(terms.pay_at, unit_of_work.at)
        if terms.on_duplicate != "pay":
            self._check_duplicates(unit_of_work, wallet.asset, pay_at)
        if self.duplicates:
            indexes = [index for index in range(len(emails)) if index not in self.duplicates]
            emails = [emails[index] for index in indexes]
            amounts_minor = [amounts_minor[index] for index in indexes]
        total_minor = sum(amounts_minor)
        authorize_payment(
            unit_of_work,
            wallet.owner,
            unit_of_work.get(Asset, derive_asset_id(wallet.asset)),
            total_minor,
        )
        job_id = unit_of_work.new_id()
        hold_id = unit_of_work.start(
            hold.place_hold(unit_of_work, wallet, total_minor, controller=job_id)
        )
        submitted = PayrollSubmitted(
            unit_of_work.actor.id,
            wallet.id,
            wallet.asset,
            hold_id,
            str(total_minor),
            len(emails),
            SHEET_ITEMS,
            pay_at,
            len(self.duplicates),
        )
        unit_of_work.start(submitted, build_description_data(terms.description), job_id)
        for start_index in range(0, len(emails), SHEET_ITEMS):
            chunk = slice(start_index, start_index + SHEET_ITEMS)
            listed = SheetListed(list(map(str, amounts_minor[chunk])))
            unit_of_work.record(job_id, listed, {"emails": emails[chunk]})

    def _check_duplicates(self, unit_of_work: UnitOfWork, asset: str, pay_at: Time) -> None:
        """Raise if `compared_jobs` is incomplete, or if `duplicates` cannot be skipped."""
        jobs = get_indexed_jobs(unit_of_work, get_index_key(unit_of_work.actor.id, asset))
        scope = get_comparison_scope(jobs, pay_at, unit_of_work.at)
        if not self.compared_jobs.includes(scope):
            raise ComparisonRequiredError(scope)
        unpaid_count = len(self.emails) - len(self.duplicates)
        if not self.duplicates or (unpaid_count and self.terms.on_duplicate == "skip"):
            return
        changed_count = sum(
            payment.amount_minor != self.amounts_minor[index]
            for index, payment in self.duplicates.items()
        )
        changed_note = f" ({changed_count:,} with a different amount)" if changed_count else ""
        first_job_id = next(iter(self.duplicates.values())).job
        skip_hint = f"onDuplicate=skip to pay only the other {unpaid_count:,}, or "
        raise DuplicatePaymentError(
            f"{len(self.duplicates):,} of {len(self.emails):,} items{changed_note} are for"
            f" employees already paid or scheduled in this pay cycle,"
            f" the first by payroll {first_job_id}:"
            f" set {skip_hint if unpaid_count else ''}onDuplicate=pay to pay them again",
            details={
                "duplicateCount": len(self.duplicates),
                "itemCount": len(self.emails),
                "changedCount": changed_count,
                "payrollId": first_job_id,
            },
        )


class PayChunk(Command):
    """Pay one chunk. It is read from the log in advance, which is safe as records are immutable."""

    job: Id
    asset: str
    first: int
    emails: list[str]
    amounts: list[Digits]
    description: str | None

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        yield self.job
        yield from map(format_email_alias, self.emails)
        for email in self.emails:
            if employee := ledger_state.find(User, format_email_alias(email)):
                yield format_main_wallet_alias(employee.id, self.asset)
                yield format_wallet_alias(format_user_wallet_name(employee.id, self.asset))

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Pay or fail each item, release the chunk's hold amount, and end the job if last."""
        job = unit_of_work.get(Payroll, self.job)
        payroll.check_chunk_due(job, self.first, unit_of_work.at)
        amounts = list(map(int, self.amounts))
        counted_wallets: dict[Id, Wallet] = {}
        payees = [
            self._resolve_payee(unit_of_work, job, *item, counted_wallets)
            for item in zip(self.emails, amounts, strict=True)
        ]
        paid_minor = sum(
            amount_minor
            for amount_minor, payee in zip(amounts, payees, strict=True)
            if isinstance(payee, Wallet)
        )

        is_last_chunk = self.first + len(amounts) == job.items
        status = HoldStatus.PENDING
        if is_last_chunk:
            status = HoldStatus.CAPTURED if job.paid_minor + paid_minor else HoldStatus.VOIDED
        unit_of_work.record(
            job.hold, HoldReleased(job.wallet, str(sum(amounts)), status, str(paid_minor))
        )

        payer = unit_of_work.get(Wallet, job.wallet)
        private_data = build_description_data(self.description)
        settlements = []
        for amount, payee in zip(amounts, payees, strict=True):
            if isinstance(payee, Wallet):
                posted = build_transfer(
                    unit_of_work,
                    Kind.PAYROLL,
                    [(payer, -amount), (payee, amount)],
                    link=job.id,
                )
                settlements.append(Settlement(unit_of_work.start(posted, private_data)))
            else:
                settlements.append(Settlement(None, payee))
        unit_of_work.record(job.id, SheetSettled(str(paid_minor), settlements))
        if is_last_chunk:
            unit_of_work.record(job.id, payroll.finish_payroll(unit_of_work.get(Payroll, job.id)))

    def _resolve_payee(
        self,
        unit_of_work: UnitOfWork,
        job: Payroll,
        email: str,
        amount_minor: int,
        counted_wallets: dict[Id, Wallet],
    ) -> Wallet | str:
        """Return the wallet to pay, or the error code that says why the item cannot be paid.

        `counted_wallets` accumulates the chunk's credits toward each payee's velocity limits.
        """
        asset = unit_of_work.get(Asset, derive_asset_id(job.asset))
        try:
            check_party(unit_of_work, job.employer, asset, job.total_minor)
            check_wallet_usable(unit_of_work, unit_of_work.get(Wallet, job.wallet))
            employee = get_user_by_verified_email(unit_of_work, email, "employeeEmail")
            check_party(unit_of_work, employee.id, asset, 0)
            wallet = get_or_open_main_wallet(unit_of_work, employee.id, job.asset)
            check_wallet_usable(unit_of_work, wallet)
            if wallet.id == job.wallet:
                raise InvalidInputError("the employee's wallet is the payroll's own wallet")
            if wallet.balance_minor + job.total_minor >= CEILING_MINOR:
                raise make_overflow_error(wallet)
            credit = Turnover(credits_minor=amount_minor, credit_count=1)
            counted_wallets[wallet.id] = add_usage(
                unit_of_work, counted_wallets.get(wallet.id, wallet), unit_of_work.at, credit
            )
        except DomainError as error:
            return error.code
        return wallet


class CancelPayroll(Command):
    job: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Cancel a QUEUED job and void its hold. The actor must be its employer or an operator."""
        job = unit_of_work.get(Payroll, self.job)
        if unit_of_work.actor.id != job.employer and unit_of_work.actor.role not in OPERATORS:
            raise make_not_found_error(Payroll, self.job)
        ended = payroll.cancel_payroll(job)
        unit_of_work.record(
            job.hold, hold.release_hold(unit_of_work.get(Hold, job.hold), HoldStatus.VOIDED)
        )
        unit_of_work.record(job.id, ended)
