import pytest
from complaint_tickets import ticket_table, train


@pytest.fixture(scope="session")
def complaint_bundles(tmp_path_factory):
    return {
        method: train(ticket_table(), tmp_path_factory.mktemp(method), method=method)
        for method in ("auto", "subspace-er")
    }


@pytest.fixture(params=["auto", "subspace-er"])
def bundle(request, complaint_bundles):
    return complaint_bundles[request.param]
