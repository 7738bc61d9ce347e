"""The loops that feed `core.checks` and perform its effects."""
