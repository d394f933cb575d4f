"""The Falcon API."""
