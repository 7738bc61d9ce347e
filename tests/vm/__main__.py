"""`make test-node`. Arguments go to pytest."""

import fcntl
import os
import sys

from tests.vm.build import CACHE, HERE, RUN, build

# The namespaces have no way out, and the tap device and the mount end with them.
_ENTER = """
ip link set lo up
ip tuntap add remediator-vm mode tap
ip address add 10.200.0.1/24 dev remediator-vm
ip link set remediator-vm up
ip route add 10.244.0.0/24 via 10.200.0.2
ip route add 10.96.0.0/16 via 10.200.0.2
mount --bind "$0" /etc/resolv.conf
exec "$@"
"""

if __name__ == "__main__":
    if os.geteuid() or os.uname().machine != "x86_64":
        sys.exit("make test-node needs root, on Debian or Ubuntu for x86-64: it installs QEMU and makes a tap device.")
    CACHE.mkdir(parents=True, exist_ok=True)
    # Runs share a directory, so a second one waits here until the first one's tests have ended.
    fcntl.flock(lock := os.open(CACHE / "lock", os.O_CREAT), fcntl.LOCK_EX)
    os.set_inheritable(lock, True)
    os.environ["PATH"] = f"{build()}:{os.environ['PATH']}"
    (resolver := RUN / "resolv.conf").write_text("nameserver 10.200.0.1\nsearch cluster.local\noptions ndots:5\n")
    print(f"The logs will be in {RUN}", flush=True)
    pytest = (sys.executable, "-m", "pytest", "-v", "--exitfirst", "--durations=0", HERE / "stories.py", *sys.argv[1:])
    os.execvp("unshare", ["unshare", "--net", "--mount", "sh", "-ec", _ENTER, resolver, *pytest])
