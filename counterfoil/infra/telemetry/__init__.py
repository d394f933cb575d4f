"""Metrics, traces and error reports. None holds a body, a header, a URL or personal data."""
