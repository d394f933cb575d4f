"""The pages for registration, logins and account settings."""
