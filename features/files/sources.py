"""Which files a folder or a glob holds, and what each one is."""

import fnmatch
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.bad_rows import say
from churnwatch.features.files.chunk import FileError
from churnwatch.features.files.columns import column_for
from churnwatch.features.files.containers import container_by_name, read_chunks
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import FileSettings, file_settings
from churnwatch.features.files.vocabulary import TELLTALES, known_names
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings

# Hidden, unfinished, or about the data.
_NOT_DATA = re.compile(
    r"^[._~]|^(readme|licen[cs]e)|bad[-_]rows|~$"
    r"|\.(tmp|temp|part|partial|filepart|crdownload|writing|inprogress|lock|done|ok|md5|sha\d+|crc|md|toml)$",
    re.IGNORECASE,
)
_NAMES: dict[str, tuple[Topic, dict[str, str]]] = {
    "cdrs?|calls?": ("cdr", {}),
    "sms": ("cdr", {"service": "sms"}),
    "tickets?|complaints?": ("tickets", {}),
    "accounts?": ("accounts", {}),
    "recharges?|top.?ups?": ("accounts", {"kind": "recharge"}),
}


class Source(NamedTuple):
    path: Path
    topic: Topic
    settings: FileSettings


def list_files(source: str | Path) -> list[Path]:
    """In order of name. A folder includes its subfolders."""
    path = Path(source).expanduser()
    if path.is_dir():
        found = []
        for folder, subfolders, names in os.walk(path, onerror=_fail, followlinks=True):
            subfolders[:] = [name for name in subfolders if name[0] not in "._"]
            found += [Path(folder, name) for name in names if not _NOT_DATA.search(name)]
        return sorted(found)
    if path.is_file():
        return [path]
    if path.exists():
        raise ChurnwatchError(f"{source} is a pipe or a device, which can't be read twice. Save it as a file first.")
    matched = sorted(map(Path, glob.glob(str(path), recursive=True)))
    if not matched:
        raise ChurnwatchError(f"There is no file or folder {source}.")
    files = (file for match in matched for file in list_files(match) if not _NOT_DATA.search(file.name))
    return list(dict.fromkeys(files))


def _fail(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):  # a subfolder may go while a feed looks
        raise error


def identify(paths: Sequence[Path], root: Path, settings: Settings, feed: bool = False) -> list[Source]:
    """What each file holds. Among several, one that is plainly not events is left out, with a note.

    In a `feed` that is an error: which files arrive together must not decide what they are.
    """
    alone = len(paths) == 1 and paths[0] == root
    shared = file_settings(settings)
    by_topic = {topic: file_settings(settings, topic) for topic in TOPICS}
    sure, other = [], []
    unsure: dict[Path, Topic] = {}
    for path in paths:
        parts = path.relative_to(root).parts if root in path.parents else (path.name,)
        claims = [t for t in TOPICS if by_topic[t].pattern != shared.pattern and _fits(parts, by_topic[t].pattern)]
        if not (alone or claims or not shared.pattern or _fits(parts, shared.pattern)):
            continue
        if not (alone or claims or shared.pattern or shared.format or container_by_name(path)):
            other.append(path)
            continue
        named, _ = _by_name(parts)
        topic = claims[0] if claims else shared.records or _by_preset(shared, by_topic, named, alone) or named
        if topic is None:
            topic, certain = _by_columns(path, shared)
            if feed and topic and not certain:
                raise FileError(path, "neither its name nor its columns say what it holds. Give --records.")
            if feed and topic is None:
                topic, certain = "cdr", True  # reading it names what is missing
            if topic is None:
                other.append(path)
                continue
            if not certain:
                unsure[path] = topic
                continue
        sure.append(Source(path, topic, settings_for(parts, topic, by_topic[topic])))
    if not sure:  # call records are the likeliest, and the attempt names what is missing
        chosen = unsure or {path: "cdr" for path in other if alone or container_by_name(path)}
        sure = [Source(path, topic, by_topic[topic]) for path, topic in chosen.items()]
    if left_out := sorted({*unsure, *other} - {source.path for source in sure}):
        names = ", ".join(path.name for path in left_out[:5]) + (", ..." if len(left_out) > 5 else "")
        say(f"Not read, as neither name nor columns say cdr, tickets or accounts: {names}")
    return sure


def topic_of_feed(name: str, settings: Settings) -> Topic | None:
    """What one of the operator's topics holds, if the settings or its name say."""
    shared = file_settings(settings)
    named, _ = _by_name([name])
    preset = PRESETS.get(shared.format or "")
    return shared.records or named or (preset.topic if preset else None)


def settings_for(names: Sequence[str], topic: Topic, settings: FileSettings) -> FileSettings:
    """Without another topic's preset, and with what a name such as `recharges` implies."""
    preset = PRESETS.get(settings.format or "")
    if preset and preset.topic != topic:
        settings = msgspec.structs.replace(settings, format=None)
    named, implied = _by_name(names)
    return (
        msgspec.structs.replace(settings, set={**implied, **settings.set}) if implied and named == topic else settings
    )


def _fits(parts: Sequence[str], pattern: str | None) -> bool:
    names = (parts[-1], "/".join(parts))
    return any(fnmatch.fnmatchcase(name.lower(), (pattern or "").lower()) for name in names)


def _by_name(parts: Sequence[str]) -> tuple[Topic | None, dict[str, str]]:
    """The file's own name counts first, then its folders'."""
    for part in reversed(parts):
        said = [meaning for word, meaning in _NAMES.items() if re.search(f"(?<![a-z])({word})(?![a-z])", part.lower())]
        if said:
            return (said[0][0], said[0][1] if len(said) == 1 else {}) if len({t for t, _ in said}) == 1 else (None, {})
    return None, {}


def _by_preset(
    shared: FileSettings, by_topic: dict[Topic, FileSettings], named: Topic | None, alone: bool
) -> Topic | None:
    if shared.format in PRESETS and (alone or not named):
        return PRESETS[shared.format].topic
    own = [topic for topic, settings in by_topic.items() if settings.format in PRESETS and not settings.pattern]
    return own[0] if len(own) == 1 and not named else None


def _by_columns(path: Path, settings: FileSettings) -> tuple[Topic | None, bool]:
    """The topic, if the rows are events at all, and whether a column proves it."""
    first = next(read_chunks(path, settings, known_names(settings)), None)

    def has(*fields: str) -> bool:
        return first is not None and any(name in settings.set or column_for(name, first, settings) for name in fields)

    if not has("subscriber_id", "caller", "callee") or not has("time"):
        return None, False
    proven = [topic for topic, fields in TELLTALES.items() if has(*fields)]
    proven = [topic for topic in proven if {*settings.columns, *settings.set} & set(TELLTALES[topic])] or proven
    if len(proven) > 1:
        raise FileError(path, f"its columns fit {' and '.join(proven)}. Say which it holds with --records.")
    return (proven[0], True) if proven else ("accounts" if has("amount") else "cdr", False)
