"""The invented people."""

from typing import NamedTuple

from counterfoil.domain.user import Role


class Person(NamedTuple):
    name: str
    role: Role = Role.CUSTOMER
    part: str = ""
    """What there is to see as them."""

    @property
    def email(self) -> str:
        return f"{self.name.lower()}.sample@example.com"


ADA = Person("Ada", part="transfers, exchanges, and escrows in every state")
STUDIO = Person("Studio", Role.CORPORATE, "payrolls and attestations")
IRIS = Person("Iris", Role.ADMIN, "the console and its queues")
FRIENDS = BEN, CLEO, DEV, *_ = [Person(n) for n in ("Ben", "Cleo", "Dev", "Esme", "Finn", "Gus")]
STAFF = [Person(name, Role.EMPLOYEE) for name in ("Hana", "Jon", "Kira", "Leo")]
NAMESAKE = Person("Victor")
CAST = ADA, STUDIO, IRIS, *FRIENDS, *STAFF, NAMESAKE

CUSTOMERS = ADA, *FRIENDS
