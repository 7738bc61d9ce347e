"""Reloads the config file when it changes. A bad file leaves the last good one in force, loudly."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from remediator.config import ConfigError, load_config
from remediator.config.policies import Policies
from remediator.controller import metrics

_POLL_SECONDS = 1

log = structlog.get_logger()


def fingerprint(path: Path) -> tuple[int, int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


async def watch_config(path: Path, loaded: tuple[int, int, int] | None, apply: Callable[[Policies], None]) -> None:
    metrics.CONFIG_OK.set(1)
    previous = loaded
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        # Half of a file can be a valid config with fewer limits, so wait until it has stopped changing.
        current, settled = fingerprint(path), previous
        previous = current
        if current == loaded or current != settled:
            continue
        try:
            policies = await asyncio.to_thread(lambda: Policies(load_config(path)))
        except ConfigError as error:
            loaded = current
            metrics.CONFIG_OK.set(0)
            log.error("config refused; the last good one stays in force", cause=str(error))
            continue
        if fingerprint(path) == current:
            loaded = current
            apply(policies)
            metrics.CONFIG_OK.set(1)
            log.info("config reloaded", mode=policies.config.mode)
