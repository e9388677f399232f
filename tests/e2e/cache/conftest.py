import tempfile

import pytest

from caching import write_images
from harness import Daemon


@pytest.fixture(scope="package")
def plain():
    """The address of a daemon that keeps nothing, whose batches are the right ones."""
    with tempfile.TemporaryDirectory(prefix="feedline-", dir="/tmp") as folder:
        daemon = Daemon(folder, "--no-cache-dir")
        yield daemon.address
        daemon.stop()


@pytest.fixture(scope="package")
def pngs(tmp_path_factory):
    """A folder of 24 PNGs. Do not change it."""
    root = tmp_path_factory.mktemp("pngs")
    write_images(root, 24)
    return root


@pytest.fixture
def caching(new_daemon):
    """Starts a daemon whose sample cache is on, whatever file system the tests run on."""
    return lambda *flags, limit="256MiB", **options: new_daemon(
        "--cache-limit", limit, *flags, **options
    )
