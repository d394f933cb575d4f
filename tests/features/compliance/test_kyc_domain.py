from contextlib import suppress
from itertools import permutations

import pytest

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.user import KycStatus, Profile, Role, User
from counterfoil.features.compliance.domain import kyc


def test_final_status_is_independent_of_report_order_and_repetition():
    reports = [
        (KycStatus.PENDING, "1"),
        (KycStatus.VERIFIED, "2"),
        (KycStatus.REJECTED, "3"),
        (KycStatus.PENDING, "4"),
        (KycStatus.VERIFIED, "4"),
        (KycStatus.REJECTED, "4"),
    ]
    for order in permutations(reports):
        user = User(id="ann", role=Role.CUSTOMER, profile=Profile(), registered_at="0")
        for status, as_of in order * 2:
            with suppress(ConflictError):
                user = kyc.build_provider_status_event(user, status, as_of).evolve(user, None)
        assert (user.kyc, user.kyc_as_of) == reports[-1]


def test_a_rejection_applies_while_the_email_address_is_unverified():
    profile = Profile(email="ann@example.com")
    user = User(
        id="ann",
        role=Role.CUSTOMER,
        profile=profile,
        registered_at="0",
        email_verified=False,
        kyc=KycStatus.VERIFIED,
    )
    assert (
        kyc.build_provider_status_event(user, KycStatus.REJECTED, "1").status is KycStatus.REJECTED
    )


def test_a_repeated_report_does_not_undo_an_override_with_the_same_timestamp():
    user = User(id="ann", role=Role.CUSTOMER, profile=Profile(), registered_at="0")
    user = kyc.build_provider_status_event(user, KycStatus.REJECTED, "2").evolve(user, None)
    user = kyc.build_override_event(user, KycStatus.VERIFIED, "1").evolve(user, None)
    with pytest.raises(ConflictError):
        kyc.build_provider_status_event(user, KycStatus.REJECTED, "2")
