"""The list of users, and one user's status and role."""

from counterfoil.domain.user import ADMINS, Role, User
from counterfoil.http.access import USERS
from counterfoil.http.pages.console.preconditions import check_unchanged
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.infra.store.snapshots import SnapshotRepository

pages = Pages()

_ROLES = [role for role in Role if role in USERS]


@pages("GET /admin/users", ADMINS)
async def list_users(context: PageContext) -> None:
    filters = {name: context.param(name) for name in ("search", "role", "status")}
    page = await context.fetch_page("/admin/users", **filters)
    await context.render("console/users.html", found=page, roles=_ROLES)


@pages("GET /admin/users/{user_id}", ADMINS, subject_type="User")
async def show_user(context: PageContext, user_id: str, *, snapshots: SnapshotRepository) -> None:
    person = await context.fetch_data(f"/admin/users/{user_id}")
    user = await snapshots.find(User, person["id"])
    await context.render(
        "console/user.html",
        person=person,
        is_erased=user and user.erased,
        pending_approvals=await list_pending_approvals(context, subject_id=person["id"]),
        roles=_ROLES,
    )


async def submit_user_action(
    context: PageContext, user_id: str, method: str, action: str, notice: str, *field_names: str
) -> None:
    """Send the form's `field_names` to the user's `action` route, and redirect with `notice`."""
    path = f"/admin/users/{user_id}"
    context.redirect_after_action(
        path,
        await context.send_request(
            f"{method} {path}/{action}", context.form.get_non_empty(*field_names)
        ),
        notice,
    )


@pages("POST /admin/users/{user_id}/status", ADMINS, form_handler=show_user)
async def set_status(context: PageContext, user_id: str) -> None:
    await submit_user_action(
        context, user_id, "PATCH", "status", "The status is changed.", "status", "reason"
    )


@pages("POST /admin/users/{user_id}/role", ADMINS, form_handler=show_user)
async def set_role(context: PageContext, user_id: str) -> None:
    await check_unchanged(context, f"/admin/users/{user_id}", "role")
    await submit_user_action(
        context, user_id, "PATCH", "role", "The role is changed.", "role", "reason"
    )
