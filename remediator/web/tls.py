"""The server's certificate, read again when it is rotated. A pair that does not load leaves the last one in use."""

import asyncio
import ssl

import structlog

from remediator.config import ConfigError
from remediator.config.api import ServingTls
from remediator.controller.reload import fingerprint

_POLL_SECONDS = 1

log = structlog.get_logger()


class Certificate:
    def __init__(self, files: ServingTls) -> None:
        self._files = files
        self._tried = self._fingerprints()
        # A failed load can leave a context with one half of each pair, so each pair gets a context of its own.
        self._current = self._load()
        self.context = self._load()
        self.context.sni_callback = self._choose

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if (found := self._fingerprints()) == self._tried:
                continue
            self._tried = found
            try:
                self._current = self._load()
            except ConfigError as error:
                log.error("certificate refused; the last good one stays in use", cause=str(error))
            else:
                log.info("certificate reloaded")

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """OpenSSL calls this for every handshake, also for one that names no host."""
        connection.context = self._current

    def _fingerprints(self) -> object:
        return fingerprint(self._files.cert_file), fingerprint(self._files.key_file)

    def _load(self) -> ssl.SSLContext:
        context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._files
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            context.load_cert_chain(files.cert_file, files.key_file, password="")
        except OSError as error:
            cause = (
                "they are not a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else None
            )
            raise ConfigError(
                f"api.tls: {files.cert_file} and {files.key_file} cannot be loaded: {cause or error.strerror}"
            ) from None
        return context
