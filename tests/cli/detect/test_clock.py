import csv
import io
from datetime import datetime
from pathlib import Path

import pytest
import soundfile

from glmt_lobes import cli
from glmt_lobes.cli.detect.clock import start_time
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import read_labels
from tests.inference.tiny import TOY_MODEL, sounds


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("20240501_050000.WAV", "%Y%m%d_%H%M%S"),
        ("20230101_000000/S4A01234567_20240501_050000_000.wav", "%Y%m%d_%H%M%S"),
        ("2024-05-01/05.00.flac", "%Y-%m-%d/%H.%M"),
        ("pond (01May24 0500).wav", "(%d%b%y %H%M)"),
    ],
)
def test_the_start_is_found_in_a_name(name, pattern):
    assert start_time(Path(name), pattern) == datetime(2024, 5, 1, 5)


@pytest.mark.parametrize(
    ("name", "pattern"), [("20241301.wav", "%Y%m%d"), ("a.wav", "%Y%m%d"), ("0500.wav", "%H%M")]
)
def test_a_name_or_pattern_with_no_date_is_refused(name, pattern):
    with pytest.raises(GlmtError, match=r"no time of the form|needs a date"):
        start_time(Path(name), pattern)


@pytest.fixture
def detect(tmp_path, capsys):
    soundfile.write(
        tmp_path / "20240501_235951.WAV",
        sounds(18, ("Beep", 2, 3), ("Beep", 11, 12), ("Beep", 15, 16)),
        16000,
    )
    soundfile.write(tmp_path / "20240502_050000.WAV", sounds(36), 16000)

    def detect(*options):
        command = ["detect", str(TOY_MODEL), str(tmp_path), "--time_pattern=%Y%m%d_%H%M%S", "--classes=Beep"]
        assert cli.main([*command, "--format=csv", *options]) == 0
        return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    return detect


def test_events_get_their_date_and_time_and_still_read_back(detect, tmp_path):
    times = [datetime.fromisoformat(row["date_time"]) for row in detect() if row["onset"]]
    assert [(time - datetime(2024, 5, 2)).total_seconds() for time in times] == pytest.approx(
        [-7, 2, 6], abs=0.1
    )
    for kind in ("tsv", "jsonl", "raven"):
        detect(f"--format={kind}", f"--output_folder={tmp_path / kind}")
        [events] = read_labels(min((tmp_path / kind).iterdir())).events.values()
        assert [event.onset for event in events] == pytest.approx([2, 11, 15], abs=0.1)


def test_counts_by_hour_and_day_with_the_hours_recorded(detect, tmp_path):
    def figures(rows):
        return [
            (row["period"], int(row["count"]), round(3600 * float(row["hours_recorded"]))) for row in rows
        ]

    hours = detect("--summary", "--by=hour", f"--plot={tmp_path / 'a.png'}")
    assert figures(hours) == [
        ("2024-05-01 23:00", 1, 9),
        ("2024-05-02 00:00", 2, 9),
        ("2024-05-02 05:00", 0, 36),
    ]
    assert float(hours[0]["count_per_hour"]) == 400 and (tmp_path / "a.png").stat().st_size > 5000
    assert figures(detect("--by=day")) == [("2024-05-01", 1, 9), ("2024-05-02", 2, 45)]
