"""A team's set-up on loopback: an S3 server, and Dask workers that share no folder."""

import json
import sys
import urllib.request
from contextlib import contextmanager

from support.processes import running, wait_until
from support.server import free_port

KEY, SECRET = "made-up-access-key", "made-up-secret-key"


def _made(url, method):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, method=method), timeout=20).status
    except OSError:
        return None


@contextmanager
def s3_server(folder):
    """Yields the environment that reaches it. It has the bucket "evals"."""
    folder.mkdir(parents=True)
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {
        "name": "tests",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = ("master", "volume", "filer", "s3")
    ports = {f"{name}.port{kind}": free_port() for name in services for kind in ("", ".grpc")}
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", *(f"-{flag}={port}" for flag, port in ports.items())]
    with running(command, folder):
        filer, s3 = (f"http://127.0.0.1:{ports[f'{name}.port']}" for name in ("filer", "s3"))
        wait_until(lambda: _made(f"{filer}/buckets/evals/", "POST"), 120, 0.3)
        wait_until(lambda: _made(f"{s3}/healthz", "GET"), 120, 0.3)
        yield {
            "AWS_ENDPOINT_URL": s3,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def dask_scheduler(folder):
    port = free_port()
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with running(command, folder):
        yield f"tcp://127.0.0.1:{port}"


@contextmanager
def dask_worker(address, folder, **environment):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
    command += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    own = {name: str(folder) for name in ("HOME", "XDG_CACHE_HOME", "PREFECT_HOME", "TMPDIR")}
    with running([*command, "--nthreads", "4"], folder, **own, **environment) as process:
        wait_until(lambda: "Registered to" in (folder / "output.log").read_text(), 120)
        yield process
