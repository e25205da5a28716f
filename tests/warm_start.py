"""Stand-ins for `python -m` and `capsnet-monai` that save the seconds which importing PyTorch and MONAI takes.

A process imports those once, and forks for each command. The fork takes over the command's arguments, folder, variables
and streams, imports this package for itself, and ends as any program does. One command runs at a time.
"""

import gc
import importlib
import json
import os
import runpy
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

LIBRARIES = ["monai", "numba", "torch._dynamo"]
STREAMS = [0, 1, 2]


@contextmanager
def warm_commands():
    """A folder for the start of PATH."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        python, this = [sys.executable], [sys.executable, "-P", __file__]
        ask = shlex.join([*this, "ask", address])
        scripts = {
            "python": f'[ "$1" = -m ] || exec {shlex.join(python)} "$@"\nshift\nexec {ask} "$@"',
            "capsnet-monai": f'exec {ask} capsnet_monai "$@"',
        }
        for name, script in scripts.items():
            Path(folder, name).write_text(f"#!/bin/sh\n{script}\n")
            Path(folder, name).chmod(0o700)
        with subprocess.Popen([*this, "serve", str(listener.fileno())], pass_fds=[listener.fileno()]) as server:
            listener.close()  # so that a command fails if the server has ended, and does not wait
            try:
                yield folder
            finally:
                server.kill()


def ask(address, *arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], STREAMS)
        connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        sys.exit(int(connection.makefile().read()))


def serve(descriptor):
    for name in LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    listener = socket.socket(fileno=int(descriptor))
    while True:
        with listener.accept()[0] as connection:
            streams = socket.recv_fds(connection, 1, len(STREAMS))[1]
            request = json.loads(connection.makefile().readline())
            if not (child := os.fork()):
                break
            for stream in streams:
                os.close(stream)
            connection.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    listener.close()
    become(streams, *request)


def become(streams, arguments, folder, variables):
    for stream, place in zip(streams, STREAMS, strict=True):
        os.dup2(stream, place)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir, sys.argv = None, arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    {"ask": ask, "serve": serve}[sys.argv[1]](*sys.argv[2:])
