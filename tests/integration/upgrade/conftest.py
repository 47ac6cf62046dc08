import pytest

from tests.integration.installation import RELEASES
from tests.integration.upgrade.cluster import Cluster, InstalledRelease
from tests.integration.upgrade.peers import Peers


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.commit)
def release(request, tmp_path_factory):
    return InstalledRelease(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture
def cluster(release, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("home"), release)
    cluster.claim_machine()
    yield cluster
    cluster.down()


@pytest.fixture
async def peers(cluster):
    """The release is running, with the providers, their prices and the routes, but no customer yet."""
    peers = Peers(cluster)
    try:
        await cluster.old.up()
        await peers.start()
        yield peers
    finally:
        await peers.close()
