"""The names that people and programs give a table's columns."""

import re
from collections.abc import Sequence

from glmt_lobes.data.formats.common import NUMBER
from glmt_lobes.data.names import split_suffix

#: Each role's headings, best first, as `heading_key` gives them.
_NAMES = {
    "filename": "filename filenames file audiofile audiofilename beginfile beginpath filepath audiopath path"
    " fname segmentid recording clip audio wav",
    "onset": "onset eventonset onsettime begintime starttime start begin",
    "offset": "offset eventoffset offsettime endtime stoptime end stop",
    "label": "eventlabel eventlabels label labels class classes classname tags tag annotation"
    " commonname species speciescode event events category sound calltype scientificname",
    "duration": "duration length",
    "folder": "folder subfolder directory dir",
    "lowest_hz": "lowfreqhz",
}
HEADINGS = {role: names.split() for role, names in _NAMES.items()}


def heading_key(heading: str) -> str:
    """In lower case, and without spaces, punctuation or a unit of seconds."""
    words = re.findall(r"[^\W_]+", heading.casefold())
    return "".join(word for word in words if word not in ("s", "sec", "seconds"))


def roles_of(headings: Sequence[str]) -> dict[str, list[int]]:
    """Each role's candidate columns, best first."""
    keys = [heading_key(heading) for heading in headings]
    found = {role: [keys.index(key) for key in names if key in keys] for role, names in HEADINGS.items()}
    return {role: columns for role, columns in found.items() if columns}


def header_separator(line: str, named: Sequence[str] = ()) -> tuple[int, str]:
    """How many roles a line names, and with which separator. A line of data names none.

    `named` are headings that the user gave.
    """
    splits = {mark: [cell.strip('" ') for cell in line.split(mark)] for mark in "\t;,"}
    if any(NUMBER.fullmatch(cell) or split_suffix(cell)[1] for cells in splits.values() for cell in cells):
        return 0, ""
    best = 0, ""
    for mark in "\t" if "\t" in line.strip() else splits:
        roles, given = roles_of(splits[mark]), {*map(heading_key, named)} & {*map(heading_key, splits[mark])}
        names_rows = "filename" in roles or ("onset" in roles and roles.keys() & {"offset", "duration"})
        if (names_rows or given) and len(roles) + len(given) > best[0]:
            best = len(roles) + len(given), mark
    return best


def is_header(line: str) -> bool:
    return header_separator(line)[0] > 1
