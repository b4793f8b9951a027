"""The fold written the slow and obvious way, as its oracle: keep every event, and count them again each time.

It covers feeds too small to have outages.
"""

from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from statistics import median
from zoneinfo import ZoneInfo


class Reference:
    def __init__(self, spec):
        self.spec = spec
        self.today = self.first_day = None
        self.seen, self.volumes = {}, Counter()
        self.witnesses, self.waiting = [], []
        self.history, self.afresh, self.last_seen = {}, {}, {}
        self.verdicts, self.moments = [], []

    def feed(self, topic, fields):
        time = datetime.fromisoformat(fields["time"])
        day = (time.astimezone(ZoneInfo(self.spec.timezone)).date() - date(1970, 1, 1)).days
        kind = fields.get("kind") or fields.get("service") or ("ticket" if topic == "tickets" else "voice")
        event = fields | {"time": time, "day": day, "kind": kind, "who": fields["subscriber_id"]}
        oldest = -1 if self.today is None else self.today - self.spec.lateness_days
        key = topic, event["who"], event["event_id"]
        if day < oldest:
            news = self.is_news(event)
            self.verdicts.append("admitted" if news else "too_late")
            return self.apply(event) if news else None
        if self.seen.get(key, -2) >= oldest:
            return self.verdicts.append("repeat")
        self.seen[key] = day
        self.verdicts.append("admitted")
        ahead = self.today is None or day > self.today
        if ahead and kind != "erase":
            self.waiting.append(event)
        else:
            self.apply(event)
        if topic == self.spec.activity_topic:
            self.volumes[day] += 1
            self.witnesses = [*self.witnesses, day] if ahead else self.witnesses[:-1]
            if ahead and len(self.witnesses) >= self.quorum(min(self.witnesses)):
                self.advance(min(self.witnesses))

    def is_news(self, event):
        if self.is_of_former_person(event):
            return False
        past = self.history.get(event["who"], [])
        churned = [other["time"] for other in past if other["kind"] == "churned"]
        return event["kind"] == "erase" or (event["kind"] == "churned" and all(event["time"] > at for at in churned))

    def is_of_former_person(self, event):
        return event["who"] in self.afresh and event["time"] < self.afresh[event["who"]]

    def quorum(self, day):
        if self.today is None or day - self.today <= self.spec.lateness_days:
            return 2
        recent = [self.volumes[past] for past in range(max(self.first_day, self.today - 14), self.today)]
        return max(2, int(median(recent or [0])), self.volumes[self.today])

    def advance(self, day):
        self.witnesses = [witness for witness in self.witnesses if witness > day]
        while self.today != day:
            self.waiting = [event for event in self.waiting if not self.is_of_former_person(event)]
            step = day if self.today is None else min([day] + [event["day"] for event in self.waiting])
            if self.today is None or step - self.today > max(self.spec.windows):
                self.first_day = step
            self.today = step
            silent = [who for who in self.history if self.last_seen[who] < step - 1 and not self.has_left(who)]
            due, self.waiting = (
                [e for e in self.waiting if e["day"] <= step],
                [e for e in self.waiting if e["day"] > step],
            )
            for event in due:
                self.apply(event)
            for who in silent:
                if self.last_seen[who] < step:
                    self.moments.append(("silence", who, step, self.features(who)))

    def has_left(self, who):
        churned, activated = self.newest(who, "churned"), self.newest(who, "activated")
        return churned is not None and (activated is None or churned["time"] >= activated["time"])

    def newest(self, who, kind):
        return ([None, *self.of_kind(who, kind)])[-1]

    def of_kind(self, who, kind):
        return sorted((event for event in self.history.get(who, []) if event["kind"] == kind), key=lambda e: e["time"])

    def apply(self, event):
        who = event["who"]
        if self.is_of_former_person(event):
            return
        if event["kind"] == "erase":
            self.history.pop(who, None)
            self.afresh[who] = event["time"] + timedelta(milliseconds=1)
            return
        if event["kind"] == "activated" and self.has_left(who) and event["time"] >= self.newest(who, "churned")["time"]:
            self.history[who], self.afresh[who] = [], event["time"]
        self.history.setdefault(who, []).append(event)
        self.last_seen[who] = self.today
        self.moments.append(("event", who, self.today, self.features(who)))

    def features(self, who):
        history, found = self.history[who], {}
        for days in self.spec.windows:
            found |= {f"{name}_{days}d": value for name, value in self.window(history, days).items()}
        bills = [Decimal(str(event["amount"])) for event in self.of_kind(who, "fee")]
        ticket_age = self.age(event for event in history if event["kind"] == "ticket")
        return found | {
            "calls_trend": trend(found, "calls"),
            "data_trend": trend(found, "data_mb"),
            "activity_trend": trend(found, "active_days"),
            "last_bill": bills[-1] if bills else None,
            "bill_change": ratio(bills[-1], bills[-2]) if len(bills) > 1 else None,
            "tenure_days": self.age(self.of_kind(who, "activated")),
            "days_since_activity": self.age(filter(is_activity, history)),
            "days_since_event": self.age(history),
            "days_since_recharge": self.age(self.of_kind(who, "recharge")),
            "days_since_ticket": ticket_age if found["tickets_30d"] else None,
        }

    def age(self, events):
        return min((self.today - event["day"] for event in events), default=None)

    def window(self, history, days):
        events = [event for event in history if self.today - event["day"] < days]

        def where(kind, **wanted):
            return [e for e in events if e["kind"] == kind and all(e.get(name) == wanted[name] for name in wanted)]

        def total(field, among):
            return sum(Decimal(str(event.get(field) or 0)) for event in among)

        connected = [event for event in where("voice") if event.get("outcome") not in ("failed", "missed")]
        calls = [event for event in connected if not event.get("partial")]
        outgoing = [event for event in calls if event.get("direction") != "in"]
        dropped = [event for event in calls if event.get("outcome") == "dropped"]
        rated = [event for event in calls if event in dropped or not event.get("drops_unknown")]
        return {
            "calls": len(calls),
            "call_seconds": total("duration_s", connected),
            "sms": sum(map(is_activity, where("sms"))),
            "data_mb": total("bytes", events) / Decimal(10**6),
            "active_days": len({event["day"] for event in events if is_activity(event)}),
            "dropped_calls": None if calls and not rated else len(dropped),
            "drop_ratio": len(dropped) / len(rated) if rated else None,
            "failed_calls": sum(not event.get("partial") for event in where("voice", outcome="failed")),
            "fees": total("fee", events) + total("amount", where("fee")),
            "recharges": len(where("recharge")),
            "tickets": len(where("ticket")),
            "base_fees": total("amount", where("fee")),
            "long_distance_fees": total("fee", [e for e in events if e.get("call_type") not in (None, "local")]),
            "recharge_amount": total("amount", where("recharge")),
            "out_in_ratio": ratio(len(outgoing), len(calls) - len(outgoing)),
        }


def is_activity(event):
    return event["kind"] == "recharge" or (event["kind"] in ("voice", "sms", "data") and event.get("direction") != "in")


def ratio(part, whole):
    return float(part) / float(whole) if whole > 0 else None


def trend(found, name):
    return ratio(found[f"{name}_7d"] * 30, found[f"{name}_30d"] * 7)
