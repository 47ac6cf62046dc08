"""A real node with a port for operators and a trusted balancer, and what it says after it was stalled."""

import os
import signal
import socket
import time

import httpx
import pytest

from tests.integration.platform import Platform, wait_until


@pytest.mark.long
def test_metrics_move_to_the_operators_port_and_a_stall_is_named(tmp_path):
    operators = f"127.0.0.1:{Platform(tmp_path).layout.base_port + 98}"
    platform = Platform(tmp_path, nodes=1, operator_listen=operators, proxy_protocol_from="127.0.0.1", canary=False)
    try:
        platform.up()
        assert [httpx.get(platform.url(path)).status_code for path in ("/readyz", "/metrics")] == [200, 404]
        with socket.create_connection(("127.0.0.1", platform.layout.node_ports(1)[1])) as balancer:
            balancer.sendall(b"PROXY TCP4 192.0.2.7 192.0.2.1 1 2\r\n")
            balancer.sendall(b"GET /v1/messages HTTP/1.1\r\nauthorization: Basic YTpi\r\n\r\n")
            assert balancer.recv(12) == b"HTTP/1.1 401"
        assert '"address": "192.0.2.7"' in platform.logs()

        node = platform.processes.pid("node-1")
        os.kill(node, signal.SIGSTOP)
        time.sleep(4)  # the length of the fault
        os.kill(node, signal.SIGCONT)
        wait_until(lambda: "the lease ran out: this node's event loop stalled for" in platform.logs())
        assert "heliograph_loop_stall_seconds_count" in httpx.get(f"http://{operators}/metrics").text
        wait_until(lambda: httpx.get(f"http://{operators}/readyz").status_code == 200)
        assert "Its event loop stalled for" in platform.run("audit", "--json", check=False).stdout
    finally:
        platform.down()
