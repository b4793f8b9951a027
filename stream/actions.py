"""What to do about an alert, and who does it: the first matching row of the settings' table, or else of ours."""

from collections.abc import Sequence

from churnwatch.stream.desk.settings import Rule
from churnwatch.stream.messages import Alert

_FIX_NETWORK = "Check the subscriber's cells and call back with the finding"
_REVIEW_BILL = "Go through the bill and offer a better-fitting plan"
DEFAULT_RULES = (
    Rule(reason="drops", cause="handset", action="Offer a handset check or an upgrade", team="devices"),
    Rule(reason="drops", action=_FIX_NETWORK, team="network"),
    Rule(reason="bill", action=_REVIEW_BILL, team="billing"),
    Rule(cause="network", action=_FIX_NETWORK, team="network"),
    Rule(cause="billing", action=_REVIEW_BILL, team="billing"),
    Rule(reason="complaints", action="Follow up the complaint", team="support"),
    Rule(reason="recharges", action="Offer a recharge bonus", team="retention"),
    Rule(reason="inactivity", action="Send a come-back offer", team="retention"),
    Rule(reason="usage", action="Call, ask what changed and offer a usage bonus", team="retention"),
    Rule(action="Call and offer a loyalty benefit", team="retention"),
)


def suggest(alert: Alert, rules: Sequence[Rule] = ()) -> tuple[str, str]:
    """The action and the team."""
    group, cause = alert.reasons[0].group, (alert.complaint_cause or "").casefold()
    return next(
        (rule.action, rule.team)
        for rule in (*rules, *DEFAULT_RULES)
        if rule.reason in (None, group) and (rule.cause is None or rule.cause.casefold() == cause)
    )
