"""Sanctions screening during a concurrent or failed list load, and with a tampered list."""

from functools import partial

import pytest

from counterfoil.commands.principals.standing import SetRole
from counterfoil.commands.principals.users import AddCustomer, CreateUser
from counterfoil.commands.screening import Screening
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import ForbiddenError, UnavailableError
from counterfoil.domain.user import OPERATOR_ACTOR, Actor, Profile, Role, User
from counterfoil.features.attestations.commands.businesses import ChangeBusiness, CreateBusiness
from counterfoil.features.attestations.domain.business import Business
from counterfoil.features.compliance.commands.sanctions import ReviewHit
from counterfoil.features.compliance.domain.sanctions import (
    SANCTIONS_LIST_ID,
    Entry,
    EveryoneScreened,
    HitStatus,
)
from counterfoil.features.compliance.infra.lists import Sanctions
from counterfoil.features.compliance.tasks import SCREEN, load_sanctions_list
from tests.support.direct import SERVICE
from tests.support.harness import build_clock_offset_sql, make_unique_name

SHIPPING_ENTRY = Entry(1, "organisation", "TEST", ["BRINDLEMARK SHIPPING"], ["0x" + "ab" * 20])
XIMENA_ENTRY = Entry(2, "individual", "TEST", ["QUINTARO, Ximena"], [])
ADD_CUSTOMER = AddCustomer("one", first_name="Ximena", last_name="Quintaro")


def test_list_loaded_between_match_and_commit_is_screened(direct):
    engine, loader, lists = (
        direct.engine,
        direct.new_engine(),
        [[SHIPPING_ENTRY], [SHIPPING_ENTRY, XIMENA_ENTRY]],
    )

    async def execute(command):
        if lists:
            await loader.inject(load_sanctions_list)(lists.pop(0))
        return await engine.bus.execute(SERVICE, command)

    result = direct.run(engine.get(Screening).execute_screened(execute, ADD_CUSTOMER))

    assert result.state(User).blocked
    assert [(record.topic, record.more) for record in direct.chain()[-3:]] == [
        ("user.registered", True),
        ("sanctions.hit_raised", True),
        ("user.block_set", False),
    ]


def test_worker_completes_screening_and_admin_cannot_clear_own_hit(direct):
    engine = direct.engine
    profile = Profile("ximena@example.com", "Ximena", "Quintaro")
    user = direct.execute(CreateUser(Role.CUSTOMER, profile, "no password")).state(User).id
    direct.run(engine.bus.execute(OPERATOR_ACTOR, SetRole(user, Role.ADMIN)))
    direct.run(engine.inject(load_sanctions_list)([XIMENA_ENTRY]))
    direct.project()
    direct.sql(build_clock_offset_sql("2 minutes"))

    (subject,) = direct.run(engine.inject(SCREEN.find)((), 10))
    assert direct.run(engine.inject(SCREEN.do)(subject)) == 1

    direct.project()
    assert direct.run(engine.inject(SCREEN.find)((), 10)) == []
    review = ReviewHit(user, HitStatus.CLEARED, 1)
    with pytest.raises(ForbiddenError, match="another administrator"):
        direct.run(engine.bus.execute(Actor(user, Role.ADMIN), review))


def test_failed_load_changes_nothing_and_tampered_list_fails_closed(direct):
    direct.run(direct.engine.inject(load_sanctions_list)([SHIPPING_ENTRY, XIMENA_ENTRY]))

    async def fail_during_load():
        async with direct.engine.get(Sanctions).replace_list([XIMENA_ENTRY]):
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        direct.run(fail_during_load())
    assert (
        direct.run(direct.engine.get(Sanctions).find_entry_by_address("0x" + "AB" * 20))
        == SHIPPING_ENTRY
    )

    direct.sql("DELETE FROM counterfoil_sanctions WHERE number = 2")
    engine = direct.new_engine()
    register = partial(
        engine.get(Screening).execute_screened, partial(engine.bus.execute, SERVICE), ADD_CUSTOMER
    )
    with pytest.raises(UnavailableError, match="load it again"):
        direct.run(register())

    assert direct.run(engine.inject(load_sanctions_list)([SHIPPING_ENTRY, XIMENA_ENTRY])) is False
    assert direct.run(register()).state(User).blocked


def test_business_name_is_screened_on_creation_rename_and_load(direct):
    engine = direct.engine

    def create_owner():
        return Actor(direct.execute(AddCustomer(make_unique_name())).state(User).id, Role.CUSTOMER)

    def execute_and_check_block(owner, command):
        execute = partial(engine.bus.execute, owner)
        result = direct.run(engine.get(Screening).execute_screened(execute, command, command.name))
        assert result.state(Business).name == command.name
        return direct.run(engine.snapshots.find(User, owner.id)).blocked

    early_owner, late_owner, renaming_owner = create_owner(), create_owner(), create_owner()
    assert not execute_and_check_block(early_owner, CreateBusiness("Brindlemark Shipping Ltd"))
    direct.run(engine.inject(load_sanctions_list)([SHIPPING_ENTRY]))
    # This is how release 0.1.0, which did not screen businesses, finished a load.
    direct.execute(FinishLegacyScreening())
    (subject,) = direct.run(engine.inject(SCREEN.find)((), 10))
    assert direct.run(engine.inject(SCREEN.do)(subject)) == 1
    assert direct.run(engine.snapshots.find(User, early_owner.id)).blocked
    assert direct.run(engine.inject(SCREEN.find)((), 10)) == []

    assert execute_and_check_block(late_owner, CreateBusiness("Shipping Brindlemark"))
    assert not execute_and_check_block(renaming_owner, CreateBusiness("Corner Bakery"))
    assert execute_and_check_block(renaming_owner, ChangeBusiness("Brindlemark Shipping"))


class FinishLegacyScreening(Command):
    def decide(self, unit_of_work):
        unit_of_work.record(SANCTIONS_LIST_ID, EveryoneScreened())
