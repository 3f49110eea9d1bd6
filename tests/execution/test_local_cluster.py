"""`--cluster local` accepts only connections that present the run's certificate."""

import socket
import ssl
from contextlib import suppress
from http.client import HTTPConnection

import pytest

from outlier_pipeline.execution.dask.local import start_local_cluster


def read_handshake(port, context):
    """Dask's server speaks first, so any bytes mean that the connection was accepted."""
    with suppress(ssl.SSLError, ConnectionError):
        connection = socket.create_connection(("127.0.0.1", port), timeout=30)
        with context.wrap_socket(connection) as stream:
            return stream.recv(8)
    return b""


def test_local_cluster_requires_its_certificate_and_serves_no_http():
    from distributed import Client

    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    with (
        start_local_cluster() as (address, worker_count, security),
        Client(address, security=security, set_as_default=False) as client,
    ):
        client.wait_for_workers(worker_count, timeout=120)
        authenticated = security.get_connection_args("client")["ssl_context"]
        http_ports = client.run(lambda dask_worker: dask_worker.http_server.port)
        http_ports[address] = client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.http_server.port
        )
        assert len(http_ports) == worker_count + 1
        for node, http_port in http_ports.items():
            assert node.startswith("tls://127.0.0.1:")
            port = int(node.rpartition(":")[2])
            assert read_handshake(port, authenticated)
            assert not read_handshake(port, anonymous)
            with pytest.raises(ConnectionRefusedError):
                HTTPConnection("127.0.0.1", http_port).connect()
