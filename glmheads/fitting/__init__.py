"""Exact maximum likelihood on fixed features."""
