"""Start two processes with the real torchrun."""

import os
import socket
import subprocess
import sys


def loopback():
    """torchrun's flags and environment for a run that stays on this computer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["--master_addr", "127.0.0.1", "--master_port", str(free.getsockname()[1])]
    return flags, {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}


def torchrun(module, *arguments):
    flags, environment = loopback()
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2", *flags, "-m", module]
    return subprocess.run([*launcher, *map(str, arguments)], env=environment, capture_output=True, text=True)
