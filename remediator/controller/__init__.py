"""The loops that feed the core and perform its effects."""
