"""How often an alert's first reason names the cause that the simulator planted.

python -m benchmarks.desk_reasons [--seed N] [--models FOLDER] [--show N]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.training.from_events import train
from churnwatch.training.simulator import Scenario, simulate, write_history

NAMES = {
    "drops": "drops",
    "bill": "bill_shock",
    "complaints": "complaints",
    "usage": "fading",
    "inactivity": "fading",
    "recharges": "fading",
}


def alerts_with_causes(models: Models, scenario: Scenario, budget: str, folder: Path) -> pd.DataFrame:
    settings = Settings(daily_budget=budget)
    truth = simulate(scenario)
    write_history(scenario, folder, "parquet")
    replay = Replay(settings, models)
    alerts = [alert for events in History(folder, settings).events() for alert in replay.feed(events)]
    # A silence alert comes at midnight, and speaks of the day before.
    days = truth.day_of([to_ms(alert.time) for alert in alerts]) - [alert.trigger == "silence" for alert in alerts]
    return pd.DataFrame(
        {
            "planted": truth.cause([alert.subscriber_id for alert in alerts], days),
            "named": [NAMES.get(alert.reasons[0].group, "other") for alert in alerts],
            "reasons": ["; ".join(reason.text for reason in alert.reasons) for alert in alerts],
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=101, help="Of the alerted subscribers. The rules were shaped on 12."
    )
    parser.add_argument("--models", type=Path, help="Use these in place of training.")
    parser.add_argument("--budget", nargs="+", default=["0.25%", "1%"])
    parser.add_argument("--show", type=int, default=0, help="Print this many alerts.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.models:
            models = Models.load(options.models, Settings())
        else:
            write_history(Scenario(12_000, 150, 11, 4), Path(folder, "training"), "parquet")
            history = History(Path(folder, "training"), Settings())
            models = Models.of(train(history, Settings(), method="xgboost").bundle, None, Settings())
        for budget in options.budget:
            scenario = Scenario(6_000, 90, options.seed, 4)
            alerts = alerts_with_causes(models, scenario, budget, Path(folder, "live"))
            caused = alerts[alerts.planted != "none"]
            right = (caused.planted == caused.named).mean()
            print(f"\nBudget {budget}: {len(alerts)} alerts, {len(caused)} with a cause, {right:.1%} of them named.")
            print(pd.crosstab(alerts.planted, alerts.named))
            for alert in alerts.sample(min(options.show, len(alerts)), random_state=0).itertuples():
                print(f"{alert.planted:11}{alert.reasons}")


if __name__ == "__main__":
    main()
