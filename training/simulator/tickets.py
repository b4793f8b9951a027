"""Complaints in English and Chinese. The causes share much of their wording, and some are filed wrongly."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.training.simulator.population import Population
from churnwatch.training.simulator.usage import seconds_of_day, timestamps

TICKET_CAUSES = ("network", "billing", "handset", "service")
CHANNELS = ("phone", "app", "email", "shop")
MISFILED_SHARE = 0.07

# Each phrase, in both languages, with the causes that it can speak of.
_PHRASES = (
    ("my calls keep dropping", "通话总是掉线", "network handset"),
    ("there is no signal at home", "家里没有信号", "network"),
    ("the whole street has lost coverage", "整条街都没有网络", "network"),
    ("calls cut out after a few seconds", "电话打几秒就断了", "network"),
    ("my neighbours have the same trouble", "邻居也有同样的问题", "network"),
    ("the other side can't hear me", "对方听不到我的声音", "network handset"),
    ("mobile data is very slow", "上网速度特别慢", "network handset service"),
    ("I can't make calls", "电话打不出去", "network handset billing"),
    ("my bill is far higher than usual", "这个月话费比平时高很多", "billing"),
    ("I was charged for roaming without warning", "没有提醒就收了漫游费", "billing"),
    ("money was taken twice", "被重复扣费了", "billing"),
    ("I want a refund", "我要求退费", "billing service network"),
    ("my credit has disappeared", "余额莫名其妙没了", "billing"),
    ("this is not the price I was promised", "价格和当初说的不一样", "billing service"),
    ("my phone says there is no SIM", "手机显示没有SIM卡", "handset"),
    ("it started after the phone updated", "手机升级以后就这样了", "handset"),
    ("the SIM works in another phone", "卡换到别的手机上就正常", "handset"),
    ("the phone won't stay on 4G", "手机连不上4G", "handset network"),
    ("nobody called me back", "一直没有人给我回电话", "service"),
    ("I waited an hour for an agent", "等客服等了一个小时", "service"),
    ("my plan change never went through", "套餐变更一直没有生效", "service billing"),
    ("the shop staff were rude", "营业厅的人态度很差", "service"),
)
_BY_CAUSE = [[phrase for phrase in _PHRASES if cause in phrase[2].split()] for cause in TICKET_CAUSES]
_OPENINGS = (("", ""), ("Hello, ", "你好，"), ("Since yesterday ", "从昨天开始，"), ("Once again ", "又出问题了，"))
_CLOSINGS = (
    (".", "。"),
    (". Please sort it out.", "，请尽快处理。"),
    (". I am thinking of switching.", "，再这样我就转网了。"),
    (". What am I paying for?", "，钱都白交了。"),
    (". Thanks.", "，谢谢。"),
)


def draw_tickets(
    random: np.random.Generator,
    people: Population,
    person: NDArray[np.int64],
    cause: NDArray[np.int64],
    *,
    midnight_s: int,
    faulty_cells: NDArray[np.bool_],
) -> pa.Table:
    size, cell = len(person), people.cell[person]
    seconds = seconds_of_day(random, size)
    states = (
        people.interfered_cells[cell],
        people.hotspot_cells[cell],
        (seconds >= 17 * 3600) & (seconds < 21 * 3600),
        faulty_cells[cell],
        people.weak_cells[cell],
        people.legacy_handset[person],
    )
    unchecked = random.random(size) < 0.1
    filed = np.where(random.random(size) < MISFILED_SHARE, random.integers(len(TICKET_CAUSES), size=size), cause)
    texts = [_text(random, *ticket) for ticket in zip(cause.tolist(), people.chinese[person].tolist(), strict=True)]
    return pa.table(
        {
            "subscriber_id": people.ids.take(person),
            "time": timestamps(midnight_s + seconds),
            "text": pa.array(texts, pa.string()),
            "channel": pa.array(CHANNELS).take(random.integers(len(CHANNELS), size=size)),
            "cell_id": people.cell_ids.take(cell),
            **{flag: pa.array(state, mask=unchecked) for flag, state in zip(TICKET_FLAGS, states, strict=True)},
            "cause": pa.array(TICKET_CAUSES).take(filed),
        }
    )


def _text(random: np.random.Generator, cause: int, chinese: bool) -> str:
    def pick(options: Any) -> str:
        return options[random.integers(len(options))][chinese]

    phrases = [pick(_BY_CAUSE[cause]) for _ in range(random.integers(1, 3))]
    if random.random() < 0.25:
        phrases.insert(random.integers(len(phrases) + 1), pick(_PHRASES))
    text = pick(_OPENINGS) + ("，" if chinese else " and ").join(dict.fromkeys(phrases)) + pick(_CLOSINGS)
    return text[0].upper() + text[1:]
