import pytest

from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.models import Models
from churnwatch.training.from_events import train
from churnwatch.training.simulator import Scenario, write_history


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("history"), Settings(partitions=1)
    write_history(Scenario(subscribers=4000, days=120, seed=21, events_per_day=3), folder, "parquet")
    return Models.of(train(History(folder, settings), settings, method="xgboost").bundle, None, settings)
