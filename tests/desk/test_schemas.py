import json
from pathlib import Path

from click.testing import CliRunner

from churnwatch.cli import main
from churnwatch.features.schema import TOPICS
from churnwatch.stream.messages import OUTPUT_TOPICS


def test_the_published_schemas_cover_every_topic_and_match_the_code():
    generated = json.loads(CliRunner().invoke(main, ["schemas"]).stdout)
    folder = Path(__file__).parents[2] / "docs" / "schemas"
    assert set(generated) == {*TOPICS, *OUTPUT_TOPICS}
    published = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert published == generated, "run `churnwatch schemas --out docs/schemas`"
