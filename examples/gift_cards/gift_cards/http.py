from counterfoil.extension import (
    SERVICES,
    Id,
    KeyPolicy,
    ReadQuery,
    RequestContext,
    Routes,
    SnapshotRepository,
    Wallet,
)
from gift_cards.commands import IssueGiftCard, RedeemGiftCard
from gift_cards.domain import GiftCard
from gift_cards.projections import MERCHANT_TOTALS, MerchantTotals

routes = Routes("Gift cards")


@routes("POST /gift-cards", SERVICES, status=201, key=KeyPolicy.REQUIRED)
async def issue_gift_card(call: RequestContext, body: IssueGiftCard) -> dict[str, Id]:
    """Move money from the buyer's wallet to a new gift card."""
    card = (await call.execute(body)).state(GiftCard)
    return {"id": card.id, "walletId": card.wallet}


@routes("POST /gift-cards/redemptions", SERVICES, status=201, key=KeyPolicy.REQUIRED)
async def redeem_gift_card(call: RequestContext, body: RedeemGiftCard) -> dict[str, Id]:
    """Pay the card's merchant from the card."""
    return {"transactionId": (await call.execute(body)).recorded_events[-1].stream}


@routes("GET /gift-cards/merchants/{wallet_id}", SERVICES)
async def get_total(
    call: RequestContext,
    wallet_id: Id,
    query: ReadQuery,
    *,
    snapshots: SnapshotRepository,
    totals: MerchantTotals,
) -> dict[str, str]:
    """Show how much a merchant has been paid with gift cards."""
    unit = await snapshots.fetch_unit((await call.get_aggregate(Wallet, wallet_id)).asset)
    await call.catch_up(query, MERCHANT_TOTALS)
    total_minor = await totals.fetch_total_minor(wallet_id)
    return {"redeemed": unit.to_major(total_minor), "currency": unit.code}
