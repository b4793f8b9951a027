"""What to do about an alert, and who does it."""

from churnwatch.stream.messages import Alert

_BY_REASON = {
    "drops": ("Check the subscriber's cells and call back with the finding", "network"),
    "bill": ("Go through the bill and offer a better-fitting plan", "billing"),
    "complaints": ("Follow up the complaint", "support"),
    "recharges": ("Offer a recharge bonus", "retention"),
    "inactivity": ("Send a come-back offer", "retention"),
    "usage": ("Call, ask what changed and offer a usage bonus", "retention"),
}
_OTHERWISE = ("Call and offer a loyalty benefit", "retention")


def suggest(alert: Alert) -> tuple[str, str]:
    """The action and the team."""
    return _BY_REASON.get(alert.reasons[0].group if alert.reasons else "", _OTHERWISE)
