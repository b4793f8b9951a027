"""Small made-up tickets whose causes are known."""

import random
from datetime import UTC, datetime

import pandas as pd

from churnwatch.features.schema import Ticket
from churnwatch.features.settings import Settings
from churnwatch.training.complaint import train_complaint

NOON = datetime(2025, 3, 14, 12, tzinfo=UTC)
PHRASES = {
    "billing": ["my bill is too high", "charged twice", "want a refund", "账单不对", "多扣了话费"],
    "network": ["no signal here", "calls keep dropping", "slow 5g data", "没有信号", "经常掉线"],
    "handset": ["screen is cracked", "battery drains", "phone restarts", "屏幕坏了", "电池不耐用"],
}
FILLER = ["hello", "please", "today", "again", "urgent", "thanks", "sorry", "monday", "help", "你好", "谢谢", "今天"]
VAGUE = "something is wrong"


def ticket_table(count=240, seed=0):
    """A quarter of the texts are vague, and then only the flags tell the cause."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        cause = list(PHRASES)[number % 3]
        phrase = VAGUE if number % 4 == 0 else draw.choice(PHRASES[cause])
        text = " ".join([*draw.sample(FILLER, 2), phrase, draw.choice(FILLER)])
        rows.append((text, cause, cause == "network", cause == "handset"))
    return pd.DataFrame(rows, columns=["text", "cause", "cell_fault", "handset_mismatch"])


def ticket(text, **fields):
    return Ticket(**{"event_id": "1", "subscriber_id": "7", "time": NOON, "text": text} | fields)


def train(frame, folder, settings=None, **options):
    frame.to_csv(folder / "labelled.csv", index=False)
    return train_complaint(folder / "labelled.csv", folder / "model", settings or Settings(), **options)
