"""Finds Chromium: on PATH, else Debian's package, installed as root and otherwise unpacked into the user's cache."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from remediator.lab import programs

_PACKAGES = ("--no-install-recommends", "chromium", "fonts-liberation")
_STARTER = """#!/bin/sh
root=$(dirname "$0")
export LD_LIBRARY_PATH="$(find "$root" -name '*.so*' -printf '%h\\n' | sort -u | tr '\\n' :)$root/usr/lib/chromium"
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
"""
_FONTS = "<fontconfig><dir>/usr/share/fonts</dir><dir>{0}/usr/share/fonts</dir><cachedir>{0}/fc</cachedir></fontconfig>"


def find_chromium():
    home = programs.cache_directory() / "chromium"
    with programs._locked(home):
        if not _found(home):
            print("Fetching Debian's chromium (only this once)", flush=True)
            _install() if os.geteuid() == 0 else unpack(home)
    return _found(home)


def _found(home):
    names = ("chromium", "chromium-browser", "google-chrome", str(home / "start"))
    return next(filter(None, map(shutil.which, names)), None)


def _install():
    # One unreachable source fails the update although the others were read, so the installation is the judge.
    _apt("update", check=False)
    _apt("install", "-y", "-oDPkg::Lock::Timeout=300", "-oAcquire::Retries=5", *_PACKAGES)


def unpack(home, *options):
    """With those of its libraries that this machine lacks."""
    with tempfile.TemporaryDirectory(dir=home.parent) as name:
        scratch, root = Path(name), Path(name) / "root"
        options = (*programs._private_lists(scratch), *options)
        _apt(*options, "update", check=False)
        missing = re.findall(r"(?m)^Inst (\S+)", _apt(*options, "--simulate", "install", *_PACKAGES))
        _apt(*options, "download", *missing, cwd=scratch)
        for archive in scratch.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, root], check=True)
        (root / "fonts.conf").write_text(_FONTS.format(home))
        (root / "start").write_text(_STARTER)
        (root / "start").chmod(0o755)
        root.rename(home)


def _apt(*arguments, check=True, cwd=None):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        ["apt-get", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment, cwd=cwd
    )
    if check and done.returncode:
        raise RuntimeError(f"Chromium is not on PATH, and apt-get could not fetch it:\n{done.stderr[-2000:]}")
    return done.stdout
