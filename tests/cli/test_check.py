import re
import shutil
from functools import partial

import numpy as np
import pytest
import soundfile

from glmt_lobes import cli
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.data.layout import DESED_PLACES
from tests.data.corpora import add_strong, add_weak, dogs, prepare, write_lines, write_noise


@pytest.fixture
def check(capsys, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def check(*arguments):
        status = cli.main(["check", *map(str, arguments)])
        captured = capsys.readouterr()
        assert len(captured.err.splitlines()) == (status != 0)
        return status, re.sub(" +", " ", captured.out + captured.err)

    return check


def test_counts_and_what_training_mends(tmp_path, check):
    add_strong(tmp_path, "strong", {"a.wav": [(0, 18, "Dog"), (18, 36, "Dog")], "b.wav": [(0, 72, "猫")]}, 36)
    add_weak(tmp_path, "weak", {"w.wav": "Dog", "gone.wav": "Dog", "copy.wav": "Dog"}, 7.2)
    add_strong(tmp_path, "validation", dogs("v", 1))
    (tmp_path / "weak/gone.wav").unlink()
    shutil.copy(tmp_path / "validation/v0.wav", tmp_path / "weak/copy.wav")
    write_noise(tmp_path / "weak/extra.wav")
    write_noise(tmp_path / "unlablled/day/u.wav")
    status, text = check(tmp_path)
    assert status == 0
    for expected in [
        "\nstrong 2 2 0.020\nweak 3 1 0.002\n",
        "\nstrong Dog 1 2 0.010\nstrong 猫 1 1 0.010\nweak Dog 1 - 0.002\n",
        "weak: 1 clip skipped, as the audio is missing\n gone.wav\n",
        "strong: 1 event outside the audio in part or whole, and clipped to it\n b.wav (猫 0-72 s of 36 s)",
        "weak: 1 clip left out, as validation has the same audio or name\n copy.wav (as v0.wav)",
        "weak: 1 audio file left out, as not in the labels\n extra.wav",
        "validation: 1 class absent\n 猫",
        "in no subset\n unlablled",
    ]:
        assert expected in text


def test_all_faults_are_listed_in_one_go(tmp_path, check):
    add_weak(tmp_path, "weak", {"a.wav": "Dog", "b.wav": "dog"})
    add_strong(tmp_path, "validation", {"v.wav": [(2, 1, "Dog")]})
    (tmp_path / "unlabelled").mkdir()
    status, text = check(tmp_path)
    assert status == 1
    for expected in ("differ only in case", "validation.tsv, line 2", "unlabelled: no clips", "3 faults"):
        assert expected in text


def test_long_lists_are_shortened_unless_all_is_asked_for(tmp_path, check):
    check = partial(check, "--missing_labels=skip")
    add_strong(tmp_path, "strong", dogs("s", 2))
    for index in range(12):
        (tmp_path / f"strong/extra{index:02}.wav").touch()
    assert "extra09.wav\n and 2 more" in check(tmp_path)[1]
    assert "extra11.wav" in check(tmp_path, "--all")[1]


def test_paths_from_a_yaml_file_or_the_command_line(tmp_path, check):
    add_strong(tmp_path, "x", dogs("s", 4))
    hparams = write_lines(
        tmp_path / "own.yaml",
        "data_folder: !PLACEHOLDER",
        "validation_share: 0.5",
        "subsets:",
        "  strong: {audio: !ref <data_folder>/x, labels: !ref <data_folder>/x.tsv}",
        "model: !new:no.such.Class",
    )
    assert "strong: 2 recordings split off" in check(tmp_path, "--hparams", hparams)[1]
    assert "cannot read" in check("--hparams", hparams)[1]
    subsets = f"{{strong: {{audio: {tmp_path}/x, labels: {tmp_path}/x.tsv}}}}"
    assert "strong: 1 recording split off" in check("--subsets", subsets)[1]


def test_deseds_labels_without_audio(shared, check):
    status, text = check(shared / "desed")
    assert status == 1
    assert (
        "synthetic 2,584 0 0.000\nweak 1,578 0 0.000\nunlabelled 14,412 0 0.000\nvalidation 1,168 0" in text
    )
    assert "5 faults" in text


def test_desed_as_published_trains(shared, tmp_path):
    """With stand-in audio for most test clips and some training clips; the others count as missing."""
    shutil.copytree(shared / "desed/metadata", tmp_path / "metadata")
    leak = "YWP8aI1IXNCQ_0.000_5.000.wav"  # The evaluation set has it as WP8aI1IXNCQ_0_5.wav.
    counts = {"synthetic": 100, "weak": 100, "unlabelled": 100, "validation": 962, "eval": 692}
    random = np.random.default_rng(0)
    for subset in counts:
        audio, labels = DESED_PLACES[subset][0]
        (tmp_path / audio).mkdir(parents=True)
        for name in read_labels(tmp_path / labels).names[: counts[subset]] + (leak,) * (
            subset == "unlabelled"
        ):
            soundfile.write(tmp_path / audio / name, random.uniform(-1, 1, 10_000), 1000, subtype="PCM_U8")
    corpus = prepare(tmp_path)
    assert len(corpus.labels) == 10
    assert [len(corpus.strong), len(corpus.weak), len(corpus.unlabelled)] == [100, 100, 100]
    assert (len(corpus.test_sets["validation"]), corpus.listed_clips) == (
        962,
        {"validation": 1168, "eval": 692},
    )
    reference = read_labels(tmp_path / "metadata/eval/public.tsv")
    assert {clip.name: clip.events for clip in corpus.test_sets["eval"]} == reference.events
