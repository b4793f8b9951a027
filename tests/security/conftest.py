import pytest

from deploy.local import make_certificates


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def other_certificates(tmp_path_factory):
    """From an authority that the servers know nothing of."""
    return make_certificates(tmp_path_factory.mktemp("other-certificates"))
