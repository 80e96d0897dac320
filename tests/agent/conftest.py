import contextlib
import itertools

import pytest

from support.nimbus import Server
from support.peers import Gitea
from support.proxy import Proxy

_numbers = itertools.count()


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def name():
    """For a namespace or a repository that no other test has."""
    return f"n{next(_numbers)}"


@pytest.fixture(scope="session")
def gitea(tmp_path_factory, pki):
    with contextlib.ExitStack() as stack:
        yield Gitea(tmp_path_factory.mktemp("gitea"), pki, stack)


@pytest.fixture
def start_proxy(tmp_path, pki, cleanup):
    def start(policy, **options):
        proxy = Proxy(tmp_path / "proxy", pki, policy, more_hosts=f"{Gitea.ADDRESS} {Gitea.HOST}\n", **options)
        cleanup.callback(proxy.stop)
        return proxy
    return start


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, pki):
    folder = tmp_path_factory.mktemp("server")
    server = Server(folder, pki, "--image-dir", folder, "--preview-url", "http://preview.test")
    with open(folder / "hosts", "a") as hosts:
        hosts.write(f"{Gitea.ADDRESS} {Gitea.HOST}\n")
    yield server
    server.close()


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.delete_sandboxes()
