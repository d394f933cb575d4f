"""Reminds businesses to attest a period that has ended."""

from counterfoil.features.attestations.commands.businesses import Remind
from counterfoil.features.attestations.domain.business import Business
from counterfoil.workers.task import build_timer_task

REMIND = build_timer_task("remind businesses", Business, Remind)
