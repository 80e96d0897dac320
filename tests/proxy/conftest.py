import contextlib

import pytest

from support.dns import NameServer
from support.origins import Origin
from support.proxy import NAMES, Proxy


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_proxy(tmp_path, pki, cleanup):
    def start(policy={"allowedHosts": ["rw.test"]}, **options):
        proxy = Proxy(tmp_path / "proxy", pki, policy, **options)
        cleanup.callback(proxy.stop)
        return proxy
    return start


@pytest.fixture
def proxy(start_proxy):
    """rw.test is in allowedHosts, and no other name is."""
    return start_proxy()


@pytest.fixture
def name_server(tmp_path):
    with contextlib.closing(NameServer(tmp_path)) as server:
        yield server


@pytest.fixture
def start_origin(pki, cleanup):
    def start(protocol="http/1.1", **options):
        tls = protocol and pki.server_context([*NAMES, "v6.test", "127.0.0.1", "::1"], [protocol])
        origin = cleanup.enter_context(Origin(tls, **options))
        origin.protocol = protocol
        return origin
    return start


@pytest.fixture
def origin(start_origin):
    return start_origin()


@pytest.fixture(params=["http/1.1", "h2"])
def protocol(request):
    """What the client speaks."""
    return request.param


@pytest.fixture(params=["http/1.1", "h2"])
def any_origin(request, start_origin):
    """With `protocol`, it makes the four pairs."""
    return start_origin(request.param)
