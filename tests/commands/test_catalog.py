"""Nothing is stored that cannot be read back, and nothing unknown is skipped or dropped."""

from typing import ClassVar

import msgspec
import pytest

from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.ledger import LEDGER_ID, RegistrationSet
from counterfoil.domain.model import Event, State
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from tests.support.direct import build_journal_command


class UnlistedEvent(Event, frozen=True):
    topic: ClassVar[str] = "test.unlisted"


class UnlistedState(State, frozen=True):
    pass


class RecordUnlistedEvent(Command):
    def decide(self, unit_of_work):
        unit_of_work.start(UnlistedEvent())


class PutUnlistedState(Command):
    def decide(self, unit_of_work):
        unit_of_work.record(LEDGER_ID, RegistrationSet(True))
        unit_of_work.put("unlisted", UnlistedState())


@pytest.mark.parametrize("command", [RecordUnlistedEvent(), PutUnlistedState()])
def test_the_writer_refuses_what_is_not_in_the_catalog(direct, command):
    head_position = direct.head()

    with pytest.raises(TypeError, match=r"Unlisted\w+ is not in the catalog"):
        direct.execute(command)

    assert direct.head() == head_position
    assert direct.wallet()


def test_a_projector_stops_at_an_unknown_topic(direct):
    direct.project()
    positions = direct.store.tracking.fetch_positions()
    direct.engine = direct.new_engine(FeatureSet([Feature(name="test", events=[UnlistedEvent])]))
    direct.execute(RecordUnlistedEvent())

    with pytest.raises(msgspec.ValidationError, match=r"does not know the topic 'test\.unlisted'"):
        direct.project()

    assert direct.store.tracking.fetch_positions() == positions


def test_a_writer_does_not_drop_an_unknown_snapshot_field(direct):
    sender, receiver = direct.wallet(), direct.wallet()
    add_field = "UPDATE counterfoil_snapshots SET state = rtrim(state, '}') || %s WHERE key = %s"
    direct.sql(add_field, [',"future_field":1}', sender])
    direct.engine = direct.new_engine()

    with pytest.raises(msgspec.ValidationError, match="future_field"):
        direct.execute(build_journal_command((sender, "-1.00"), (receiver, "1.00")))
