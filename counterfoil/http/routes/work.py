"""Background work that keeps failing."""

from counterfoil.commands import fields
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.user import OPERATORS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.background.failures import Failure, Failures
from counterfoil.views.base import View

routes = Routes("Administration")


class WorkChoice(Input):
    task: fields.Name | None = None
    subject: fields.Name | None = None


class Retried(View):
    retried: int


@routes("GET /admin/work", OPERATORS)
async def list_failing_work(call: RequestContext, *, failures: Failures) -> list[Failure]:
    """List the background work that is failing: the 1,000 that have failed most often."""
    return await failures.list_most_retried()


@routes("POST /admin/work/retry", OPERATORS, status=202, key=Key.IGNORED)
async def retry_work(call: RequestContext, body: WorkChoice, *, failures: Failures) -> Retried:
    """Try failing work again now: all of it, a task's, or one subject's."""
    return Retried(await failures.retry(body.task, body.subject))
