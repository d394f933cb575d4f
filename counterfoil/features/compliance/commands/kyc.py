"""Setting a user's KYC status, taking their documents, and setting when KYC is required."""

from decimal import Decimal
from typing import ClassVar

from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.principals.policies import UserPolicy
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import KycSource, KycStatus, User
from counterfoil.features.compliance.domain import kyc
from counterfoil.features.compliance.domain.kyc import (
    DocumentAdded,
    KycDocuments,
    KycThresholdSet,
    derive_kyc_documents_id,
)


class ReportKyc(Command):
    user_id: Id
    status: KycStatus
    as_of: Time

    def decide(self, unit_of_work: UnitOfWork) -> None:
        user = unit_of_work.get(User, self.user_id)
        unit_of_work.record(user.id, kyc.build_provider_status_event(user, self.status, self.as_of))


class OverrideKyc(Privileged):
    """Set a user's KYC status. An administrator's own status requires a second one's approval."""

    action: ClassVar[str] = "user.override_kyc"
    user_id: Id
    status: KycStatus
    expected_version: int | None = None

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Require a second administrator to change one's own KYC status."""
        return self.user_id == unit_of_work.actor.id

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        user = unit_of_work.get(User, self.user_id)
        kyc.check_kyc_version(user, self.expected_version)
        unit_of_work.record(
            user.id,
            kyc.build_override_event(user, self.status, unit_of_work.at),
            build_reason_data(self.reason),
        )


class ReopenKycPolicy(UserPolicy):
    def record_name_change(self, unit_of_work: UnitOfWork, user: User) -> None:
        if event := kyc.reopen_after_name_change(user, unit_of_work.at):
            unit_of_work.record(user.id, event)


class AddDocument(Command):
    """Add a KYC document. The first one queues its owner for review."""

    added: DocumentAdded

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record the document, and move a KYC status of NOT_STARTED to PENDING."""
        user = unit_of_work.get(User, self.added.user)
        kyc.check_email_ownership(user)
        if documents := unit_of_work.find(KycDocuments, derive_kyc_documents_id(user.id)):
            kyc.check_document_allowed(documents, self.added.sha256)
        if user.kyc is KycStatus.NOT_STARTED:
            event = kyc.build_status_event(
                user, KycStatus.PENDING, KycSource.UPLOAD, user.kyc_as_of
            )
            unit_of_work.record(user.id, event)
        unit_of_work.extend(derive_kyc_documents_id(user.id), self.added)


class RecordDocumentRead(Command):
    user_id: Id
    sha256: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(self.user_id, kyc.DocumentRead(self.sha256))


class SetKycThreshold(Privileged):
    """Set the KYC threshold. Raising or removing it requires a second administrator."""

    action: ClassVar[str] = "asset.set_kyc_threshold"
    currency: str
    amount: Decimal | None

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Require a second administrator to raise or remove an existing threshold."""
        asset = unit_of_work.find(Asset, derive_asset_id(self.currency))
        if asset is None or asset.kyc_threshold_minor is None:
            return False
        threshold_minor = self._get_threshold_minor(asset)
        return threshold_minor is None or threshold_minor > asset.kyc_threshold_minor

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        asset = get_or_register_asset(unit_of_work, self.currency)
        threshold_minor = self._get_threshold_minor(asset)
        event = KycThresholdSet(None if threshold_minor is None else str(threshold_minor))
        unit_of_work.record(asset.id, event, build_reason_data(self.reason))

    def _get_threshold_minor(self, asset: Asset) -> int | None:
        return None if self.amount is None else asset.unit.to_minor(self.amount, zero=True)
