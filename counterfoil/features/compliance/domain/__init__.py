"""The states, events and rules of KYC and sanctions screening."""
