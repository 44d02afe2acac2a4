"""Stable special functions with their derivative rules."""
