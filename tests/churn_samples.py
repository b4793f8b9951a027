"""Small made-up churn data whose true probabilities are known."""

import numpy as np
import pandas as pd
from scipy.special import expit


def churn_rows(count, seed=0, base=-2.0):
    """Rows, labels and true probabilities. Columns 0 to 2 matter; the rest are noise, constant or empty."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 8))
    truth = expit(base + 1.3 * rows[:, 0] - rows[:, 1] + (rows[:, 2] > 0))
    rows[:, 1] = 100 * np.exp(0.7 * rows[:, 1])
    rows[:, 2] = rows[:, 2] > 0
    rows[random.random(count) < 0.2, 3] = np.nan
    rows[:, 4] = 1.7e9 + 1000 * rows[:, 4]
    rows[:, 6], rows[:, 7] = 5, np.nan
    return rows.astype(np.float32), (random.random(count) < truth).astype(int), truth


def subscriber_rows(subscribers, seed=0, copies=15):
    """As `churn_rows`, with many near-copies of each subscriber. Returns their groups too."""
    rows, labels, truth = churn_rows(subscribers, seed, base=-4.0)
    groups = np.repeat(np.arange(subscribers), copies)
    rows = rows[groups]
    rows[:, [0, 3, 5]] += np.random.default_rng(seed).normal(0, 0.01, (len(rows), 3))
    return rows, labels[groups], truth[groups], groups


def customers(count=600, seed=0):
    random = np.random.default_rng(seed)
    contract = random.choice(["Monthly", "One year", "Two year"], count)
    tenure = random.integers(0, 72, count)
    churn = random.random(count) < expit(-0.5 + 2 * (contract == "Monthly") - tenure / 25)
    return pd.DataFrame(
        {
            "customerID": [f"{number:06d}" for number in random.permutation(10**5)[:count]],
            "Contract": contract,
            "tenure": tenure,
            "Charges": np.where(random.random(count) < 0.05, np.nan, random.uniform(20, 120, count).round(2)),
            "Paperless": random.choice(["Yes", "No"], count),
            "Churn": np.where(churn, "Yes", "No"),
        }
    )
