import tempfile

import pytest


@pytest.fixture(autouse=True)
def bad_rows_stay_with_the_test(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
