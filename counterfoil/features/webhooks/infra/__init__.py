"""Webhook delivery, and its cursors and attempt history."""
