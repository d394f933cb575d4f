"""The demo ledger. Its passwords are public."""

from decimal import Decimal

lazy import bcrypt

from counterfoil.commands.accounting.assets import SetThreshold, get_or_register_asset
from counterfoil.commands.accounting.fees import FeeTerms, SetFee
from counterfoil.commands.accounting.transfers import Transfer, build_description_data
from counterfoil.commands.accounting.wallets import get_or_open_system_wallet, open_user_wallet
from counterfoil.commands.ledger import open_ledger
from counterfoil.commands.principals.users import SetRegistration, add_user
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.demo.policy import DemoPolicy
from counterfoil.domain.ledger import LedgerOpened
from counterfoil.domain.model import Time
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Profile, Role
from counterfoil.domain.wallet import WalletType

PASSWORDS = {
    Role.SUPER_ADMIN: "SuperAdmin@123!",
    Role.ADMIN: "Admin@123!",
    Role.CORPORATE: "Corporate@123!",
    Role.CUSTOMER: "Customer@123!",
    Role.EMPLOYEE: "Employee@123!",
}

_USERS: list[tuple[Role, Profile, dict[str, int]]] = [
    (Role.SUPER_ADMIN, Profile("superadmin@novapay.com", "Super", "Admin"), {}),
    (Role.ADMIN, Profile("admin@novapay.com", "Demo", "Admin"), {}),
    (Role.CORPORATE, Profile("corporate@acmecorp.com", "Acme", "Corp"), {"USD": 500_000}),
    (Role.CUSTOMER, Profile("alice@example.com", "Alice", "Demo"), {"USD": 1000, "EUR": 500}),
    (Role.CUSTOMER, Profile("bob@example.com", "Bob", "Demo"), {"USD": 1000, "EUR": 500}),
    (Role.EMPLOYEE, Profile("emp1@acmecorp.com", "Employee", "One"), {"USD": 0}),
    (Role.EMPLOYEE, Profile("emp2@acmecorp.com", "Employee", "Two"), {"USD": 0}),
    (Role.EMPLOYEE, Profile("emp3@acmecorp.com", "Employee", "Three"), {"USD": 0}),
]
LOGINS = [
    {"email": profile.email, "role": role, "password": PASSWORDS[role]}
    for role, profile, _ in _USERS
]


def hash_demo_passwords() -> dict[Role, str]:
    """Hash `PASSWORDS` at bcrypt's minimum cost, since they are public."""
    return {
        role: bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()
        for role, password in PASSWORDS.items()
    }


def format_bank_wallet_name(currency: str) -> str:
    return f"demo:bank:{currency.lower()}"


class PastTransfer(Command):
    """A backdated transfer. It is not available to clients."""

    transfer: Transfer
    effective_at: Time

    def decide(self, unit_of_work: UnitOfWork) -> None:
        legs = self.transfer.authorize_legs(unit_of_work)
        posted = build_transfer(unit_of_work, Kind.TRANSFER, legs, effective_at=self.effective_at)
        unit_of_work.start(posted, build_description_data(self.transfer.description))


class OpenDemo(Command):
    opened: LedgerOpened
    password_hashes: dict[Role, str]

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Open the ledger with public registration, fees, thresholds and funded users."""
        open_ledger(unit_of_work, self.opened)
        SetRegistration(open=True).decide(unit_of_work)
        for currency in ("USD", "EUR"):
            SetFee(currency, FeeTerms(flat=Decimal(2))).decide(unit_of_work)
            SetThreshold(currency, Decimal(1000)).decide(unit_of_work)
        for policy in unit_of_work.catalog.get_policies(DemoPolicy):
            policy.configure_ledger(unit_of_work)
        for role, profile, balances in _USERS:
            user = add_user(unit_of_work, role, profile, self.password_hashes[role])
            for currency, amount in balances.items():
                wallet = open_user_wallet(unit_of_work, user, currency)
                if amount_minor := get_or_register_asset(unit_of_work, currency).unit.to_minor(
                    Decimal(amount), zero=True
                ):
                    bank = get_or_open_system_wallet(
                        unit_of_work, format_bank_wallet_name(currency), currency, WalletType.ASSET
                    )
                    posted = build_transfer(
                        unit_of_work,
                        Kind.JOURNAL,
                        [(bank, -amount_minor), (wallet, amount_minor)],
                    )
                    unit_of_work.start(posted, build_description_data("Opening balance"))
