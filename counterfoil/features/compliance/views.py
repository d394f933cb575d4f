"""A user's KYC status and documents."""

from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import KycSource, KycStatus, User
from counterfoil.features.compliance.domain.kyc import Document, DocumentType, KycDocuments
from counterfoil.views.base import View


class KycView(View):
    user_id: Id
    status: KycStatus
    source: KycSource | None
    kyc_version: int


class DocumentView(View):
    sha256: str
    type: DocumentType
    size_bytes: int
    created_at: Time


def build_kyc_view(user: User) -> KycView:
    return KycView(user.id, user.kyc, user.kyc_source, user.kyc_version)


def build_document_view(sha256: str, document: Document) -> DocumentView:
    return DocumentView(sha256, document.type, document.size_bytes, document.added_at)


def build_document_views(kyc_documents: KycDocuments | None) -> list[DocumentView]:
    """Return a view of each document, newest first."""
    entries = reversed(kyc_documents.documents.items()) if kyc_documents else ()
    return [build_document_view(*entry) for entry in entries]
