from pathlib import Path

from churnwatch.features.catalog import catalog
from churnwatch.features.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


def feature_table():
    rows = {}
    for feature in catalog():
        rows.setdefault((feature.meaning, feature.group), []).append(f"`{feature.name}`")
    lines = [f"| {', '.join(names)} | {meaning} | {group} |" for (meaning, group), names in rows.items()]
    return "\n".join(["| feature | meaning | reason group |", "|---|---|---|", *lines])


def test_the_docs_hold_the_catalog():
    assert feature_table() in (DOCS / "features.md").read_text(), f"docs/features.md should hold:\n{feature_table()}"


def test_the_docs_name_every_setting():
    text = (DOCS / "settings.md").read_text()
    assert [name for name in Settings.__struct_fields__ if f"`{name}`" not in text and f"`[{name}]`" not in text] == []
