"""Run commands at the same time, as a cluster runs a job array, and start again each that was killed.

Each line of the input has, between tabs, the number of the write at which the job is first killed or 0, and its
arguments. The jobs fork from this process, which saves each the import of PyTorch. It prints how many were killed.
"""

import gc
import itertools
import os
import signal
import socket
import sys

import torch._dynamo  # noqa: F401

import capsnet_monai.handlers
import capsnet_monai.kernels.cpu.matwo_layer
import capsnet_monai.runs.engine  # noqa: F401
from capsnet_monai.cli import main


def start(node, last_write, arguments):
    if pid := os.fork():
        return pid
    socket.gethostname = lambda: f"node{node}"
    writes, fsync = itertools.count(1), os.fsync
    os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(writes) == last_write else fsync(file)
    status = main(arguments)
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.freeze()
    jobs = [line.split("\t") for line in sys.stdin.read().splitlines()]
    running = {start(node, int(job[0]), job[1:]): node for node, job in enumerate(jobs)}
    killed = 0
    while running:
        pid, status = os.wait()
        node = running.pop(pid)
        if os.WIFSIGNALED(status):
            killed += 1
            running[start(node, 0, jobs[node][1:])] = node
    print(killed)
