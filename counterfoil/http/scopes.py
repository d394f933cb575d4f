"""What a route requires of a service key."""

from msgspec import Struct

from counterfoil.domain.service import Limits, Scope


class KeyRule(Struct, frozen=True):
    scope: Scope | None
    """None requires `Limits.has_full_access`."""
    honours_prefix: bool = False
    admits_template_keys: bool = False

    def describe_refusal(self, limits: Limits) -> str | None:
        """Return why a key with `limits` does not satisfy this rule, or None if it does."""
        if self.scope is None:
            if not limits.has_full_access:
                return (
                    "this route needs a key with the scopes read, write and audit,"
                    " and no prefix, expiry or templates"
                )
        elif self.scope not in limits.scopes:
            return f"this route needs a key with the scope {self.scope}"
        elif limits.wallet_prefix and not self.honours_prefix:
            return "this route is closed to a key with a wallet prefix"
        elif limits.templates and not self.admits_template_keys:
            return "this route is closed to a key that is limited to templates"
        return None


READ = KeyRule(Scope.READ, admits_template_keys=True)
READ_CONFIGURATION = KeyRule(Scope.READ)
WRITE = KeyRule(Scope.WRITE)
AUDIT = KeyRule(Scope.AUDIT, admits_template_keys=True)
CLOSE = KeyRule(Scope.CLOSE)
READ_IN_PREFIX = KeyRule(Scope.READ, honours_prefix=True, admits_template_keys=True)
"""The handler must show only what `RequestContext.may_see` allows."""
WRITE_IN_PREFIX = KeyRule(Scope.WRITE, honours_prefix=True)
"""`commands.confinement` checks what is recorded. The response must derive from that alone."""
WRITE_FROM_TEMPLATE = KeyRule(Scope.WRITE, honours_prefix=True, admits_template_keys=True)
"""Like `WRITE_IN_PREFIX`, for a route that posts from a template, or changes a hold from one."""
UNLIMITED = KeyRule(None)
"""For a route that creates something which would exceed the key's expiry, scopes or prefix."""
