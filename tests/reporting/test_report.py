import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from glmt_lobes import cli
from glmt_lobes.data.probe import probe_file
from glmt_lobes.reporting import report
from glmt_lobes.reporting.clip_picture import best_and_worst, save_clip_picture
from glmt_lobes.reporting.comparison import compare
from glmt_lobes.reporting.report import write_report
from glmt_lobes.runs.results import Run
from glmt_lobes.runs.tuning import tune_run
from tests.evaluation.runs import make_clips, make_run, make_scores

MARKUP = "<b id=injected>&"
LABELS = (r"$\nonsense$", MARKUP, "_猫")


def run_with_audio(folder):
    clips = []
    for number, clip in enumerate(make_clips("validation", 3, LABELS, folder)):
        soundfile.write(clip.audio, np.random.default_rng(number).normal(0, 0.1, 6 * 8000), 8000)
        clips.append(replace(clip, name=f"{MARKUP}{number}.wav", digest=probe_file(clip.audio).digest))
    scores = make_scores(clips, LABELS, noise=0)
    scores[1].frames[:] = 0
    detectors = {"GL-ps": {"validation": scores}}
    make_run(folder / "run", detectors, system=MARKUP, test_sets={"validation": clips}, labels=LABELS)
    return folder / "run"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    assert cli.main(["compare", str(run_with_audio(folder)), "--output_folder", str(folder / "out")]) == 0
    return folder / "out/report.html"


def test_the_page_needs_no_other_file_and_names_stay_text(page):
    names = {path.name for path in page.parent.iterdir()}
    assert names == {"report.html", "tables.txt", "tables.md", "tables.csv", "tables.tex"}
    html = page.read_text()
    assert set(re.findall(r'(?:src|href)="(\w+)', html)) == {"data"} and MARKUP not in html
    bars = ElementTree.fromstring(base64.b64decode(re.findall(r'svg\+xml;base64,([^"]+)', html)[1]))
    assert set(LABELS) <= set(bars.itertext())


def test_chromium_draws_every_picture_and_plays_a_clip(page, browse):
    tab = browse(page)
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert [tab.locator(part).count() for part in ("#injected", "table", ".card")] == [0, 6, 3]
    assert "Event F1\nvalidation*" in tab.locator("th").all_inner_texts()
    tab.get_by_role("button", name="Play").first.click()
    tab.wait_for_function("player.currentTime > 0.1")
    assert tab.evaluate("player.duration") == pytest.approx(6, abs=0.01)


def test_the_charts_show_the_decoding_that_the_model_has(tmp_path, monkeypatch):
    run, drawn = run_with_audio(tmp_path), []
    monkeypatch.setattr(report, "class_bars", lambda rows, *_: drawn.append([row.decoding for row in rows]))
    write_report(tmp_path / "out", compare([run]))
    tune_run(run)
    write_report(tmp_path / "out", compare([run]))
    assert drawn == [["untuned"], ["tuned"]]


def test_audio_is_left_out_on_request_or_when_it_has_gone_or_changed(tmp_path):
    run = run_with_audio(tmp_path)
    (tmp_path / "validation0.wav").unlink()
    soundfile.write(tmp_path / "validation1.wav", np.zeros(8000), 8000)
    html = write_report(tmp_path / "out", compare([run]), with_audio=False).read_text()
    assert html.count("has gone or changed") == 2 and "audio/flac" not in html


@pytest.mark.filterwarnings("error")
def test_clips_are_ranked_and_the_best_is_drawn(tmp_path):
    run = run_with_audio(tmp_path)
    [best], [worst] = best_and_worst(Run(run), 1)
    assert (best.hits, best.misses, worst.hits, worst.misses) == (2, 0, 0, 2)
    save_clip_picture(run, tmp_path / "clip.png")
    assert imread(tmp_path / "clip.png")[..., :3].std() > 0.2
