"""Runs programs that use frameworks, offline, alone or under torchrun."""

import importlib.util
from pathlib import Path

from support import finish, lacking, start_python

OFFLINE = {
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}

# torchrun's store would listen on every interface, so it is given a socket that is bound to loopback.
TORCHRUN = """
    import functools, socket, sys
    from torch.distributed import run
    from torch.distributed.elastic.rendezvous import static_tcp_rendezvous as static
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    static.TCPStore = functools.partial(static.TCPStore, master_listen_fd=listener.detach())
    run.main(["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
"""
PROGRAMS = Path(__file__).parent / "loader" / "frameworks" / "programs"


def needs(*packages):
    """Like `support.extra`, without the cost of importing them here."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            lacking(f"the package {package}")


def torchrun(ranks, script, *arguments):
    """The exit code, output and errors."""
    needs("torch")
    return finish(start_python(TORCHRUN, f"--nproc-per-node={ranks}", script, *arguments, **OFFLINE), timeout=300)


def start_program(name, *arguments, **environment):
    code = """
        import os, runpy, sys
        del sys.argv[0]
        sys.path.insert(0, os.path.dirname(sys.argv[0]))
        sys.path.append(os.path.join(sys.path[0], *[os.pardir] * 3))  # for the manual's examples
        runpy.run_path(sys.argv[0], run_name="__main__")
    """
    return start_python(code, PROGRAMS / name, *arguments, **OFFLINE, **environment)
