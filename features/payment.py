"""Whether a profile says that its subscriber is prepaid, which decides whether silence counts as churn."""

import re

from churnwatch.features.schema import Attributes

_PAYMENTS = {"prepaid": True, "prepay": True, "payg": True, "payasyougo": True, "postpaid": False, "postpay": False}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def says_prepaid(attributes: Attributes) -> bool | None:
    """Any attribute may have the value prepaid or postpaid, or that name and a value such as true."""
    for name, value in attributes.items():
        name, value = (re.sub(r"is_|[\W_]", "", str(word).lower()) for word in (name, value))
        if value in _PAYMENTS:
            return _PAYMENTS[value]
        if name in _PAYMENTS and value in _TRUTHS:
            return _PAYMENTS[name] == _TRUTHS[value]
    return None
