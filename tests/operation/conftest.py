from fault_fixtures import *  # noqa: F403
