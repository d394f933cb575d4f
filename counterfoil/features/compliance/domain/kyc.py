"""Identity verification (KYC): a user's status and documents, and each asset's threshold."""

from enum import StrEnum
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.asset import Asset
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.domain.money import Digits
from counterfoil.domain.user import KycSource, KycStatus, User, check_not_erased

MAX_DOCUMENTS = 20
_DECISIONS = KycStatus.VERIFIED, KycStatus.REJECTED
_TIE_PRECEDENCE = KycStatus.PENDING, KycStatus.VERIFIED, KycStatus.NOT_STARTED, KycStatus.REJECTED
"""Of two reports with the same timestamp, the status with the higher index wins."""


class KycNoted(Event, frozen=True):
    """The private part is an operator's reason."""

    topic: ClassVar[str] = "kyc.noted"
    status: KycStatus
    source: KycSource
    as_of: Time | None
    kyc_version: int = 0

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Set the user's KYC status, with its source, time and version."""
        return replace(
            before,
            kyc=self.status,
            kyc_source=self.source,
            kyc_as_of=self.as_of,
            kyc_version=self.kyc_version,
        )


class KycDecided(KycNoted, frozen=True):
    """The user has become VERIFIED or REJECTED."""

    topic: ClassVar[str] = "kyc.decided"
    external_topic: ClassVar[str] = "kyc.completed"
    announced: ClassVar[bool] = True


class KycThresholdSet(Event, frozen=True):
    topic: ClassVar[str] = "asset.kyc_threshold_set"
    amount: Digits | None

    def evolve(self, before: Asset, record: RecordedEvent[Any]) -> Asset:
        threshold_minor = None if self.amount is None else int(self.amount)
        return replace(before, kyc_threshold_minor=threshold_minor)


def build_status_event(
    user: User, status: KycStatus, source: KycSource, as_of: Time | None
) -> KycNoted:
    """Return `KycDecided` if `status` is a new decision for `user`, and otherwise `KycNoted`."""
    is_new_decision = status in _DECISIONS and status is not user.kyc
    event_type = KycDecided if is_new_decision else KycNoted
    return event_type(status, source, as_of, user.kyc_version + 1)


def check_kyc_version(user: User, expected_version: int | None) -> None:
    """Raise `ConflictError` unless `expected_version` is None or `user.kyc_version`."""
    if expected_version not in (None, user.kyc_version):
        raise ConflictError(
            f"the KYC record has changed since it was read: its status is {user.kyc} and"
            f" kycVersion is {user.kyc_version}, expected {expected_version}",
            details={
                "cause": "staleVersion",
                "resource": "KYC record",
                "status": user.kyc,
                "version": user.kyc_version,
            },
        )


def check_email_ownership(user: User) -> None:
    """Raise if the email address is unverified: a password reset could change the owner."""
    if user.profile.email and not user.email_verified:
        raise ConflictError(f"the email address of user {user.id} must be verified first")


def check_kyc_allowed(user: User) -> None:
    """Raise unless `user` may start or continue a verification."""
    check_not_erased(user)
    check_email_ownership(user)
    _check_not_rejected_by_operator(user)


def _check_not_rejected_by_operator(user: User) -> None:
    if user.kyc is KycStatus.REJECTED and user.kyc_source is KycSource.OPERATOR:
        raise ConflictError(
            "the operator has rejected this verification: only the operator can reopen it"
        )


def build_provider_status_event(user: User, status: KycStatus, as_of: Time) -> KycNoted:
    """Return the event for the provider's report. The latest `as_of` wins, in any arrival order."""
    check_not_erased(user)
    _check_not_rejected_by_operator(user)
    if status is KycStatus.VERIFIED:
        check_email_ownership(user)
    wins_tie = user.kyc_source is KycSource.SUMSUB and (
        _TIE_PRECEDENCE.index(status) > _TIE_PRECEDENCE.index(user.kyc)
    )
    if (as_of, wins_tie) <= (user.kyc_as_of or "", False):
        raise ConflictError(f"report timestamp {as_of} is not after kyc_as_of {user.kyc_as_of}")
    return build_status_event(user, status, KycSource.SUMSUB, as_of)


def build_override_event(user: User, status: KycStatus, now: Time) -> KycNoted:
    """Build an operator's status event. It supersedes provider reports, despite any clock skew."""
    check_not_erased(user)
    if status is KycStatus.VERIFIED:
        check_email_ownership(user)
    return build_status_event(user, status, KycSource.OPERATOR, max(now, user.kyc_as_of or now))


def reopen_after_name_change(user: User, now: Time) -> KycNoted | None:
    """Invalidate a verification of the former name, and any decision on it that is under way."""
    if user.kyc not in (KycStatus.VERIFIED, KycStatus.PENDING):
        return None
    as_of = max(now, user.kyc_as_of or now)
    return build_status_event(user, KycStatus.PENDING, KycSource.NAME_CHANGE, as_of)


class DocumentType(StrEnum):
    PASSPORT = "PASSPORT"
    ID_CARD = "ID_CARD"
    DRIVING_LICENCE = "DRIVING_LICENCE"
    PROOF_OF_ADDRESS = "PROOF_OF_ADDRESS"
    OTHER = "OTHER"


class Document(Struct, frozen=True, gc=False):
    type: DocumentType
    size_bytes: int
    added_at: Time


def derive_kyc_documents_id(user: Id) -> Id:
    return derive_id("dossier", user)


class KycDocuments(Aggregate, frozen=True, kw_only=True, tag="Dossier"):
    """A user's documents. They are separate from `User`, which every request loads."""

    documents: dict[str, Document]
    """By SHA-256, oldest first."""


class DocumentAdded(Event, frozen=True):
    topic: ClassVar[str] = "kyc.document_added"
    user: Id
    type: DocumentType
    sha256: str
    size_bytes: int

    def evolve(self, before: KycDocuments | None, record: RecordedEvent[Any]) -> KycDocuments:
        new_documents = {self.sha256: Document(self.type, self.size_bytes, record.at)}
        return KycDocuments(
            id=record.stream,
            documents=before.documents | new_documents if before else new_documents,
        )


class DocumentRead(Event, frozen=True):
    """Recorded on the owner's stream, before the document is sent to an administrator."""

    topic: ClassVar[str] = "kyc.document_read"
    sha256: str

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        """Change nothing: the event is only an audit record."""
        return before


def format_document_key(user: Id, sha256: str) -> str:
    return f"users/{user}/{sha256}"


def check_document_allowed(kyc_documents: KycDocuments, sha256: str) -> None:
    """Raise if `kyc_documents` already has the file `sha256`, or has `MAX_DOCUMENTS` files."""
    if sha256 in kyc_documents.documents:
        raise AlreadyExistsError("that document has already been uploaded")
    if len(kyc_documents.documents) >= MAX_DOCUMENTS:
        raise ConflictError(
            f"a user may have at most {MAX_DOCUMENTS} documents", details={"limit": MAX_DOCUMENTS}
        )
