"""The routes for registration, logins, sessions and TOTP."""
