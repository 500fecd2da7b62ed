"""Sigmoids fitted to genes along time."""
