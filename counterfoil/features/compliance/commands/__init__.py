"""The commands of KYC and sanctions screening."""
