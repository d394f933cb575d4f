"""The routes of KYC and sanctions screening."""
