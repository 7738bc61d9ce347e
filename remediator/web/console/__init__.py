"""The console: pages rendered on the server from what the API's service offers."""

from remediator.web.console.serving import mount

__all__ = ["mount"]
