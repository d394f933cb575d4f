"""Merkle trees and bundles of attestations, which are verified offline."""
