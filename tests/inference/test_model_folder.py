import json
import shutil
import subprocess
import sys

import pytest
import torch

from glmt_lobes import SoundEventDetector
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.data.formats.labels import read_labels
from glmt_lobes.inference import model_folder
from glmt_lobes.inference.model_folder import load_model
from tests.inference.tiny import FORMAT_1, FRONT_ENDS, LABELS, architecture, save_untrained


@pytest.fixture
def folder(tmp_path):
    save_untrained(tmp_path / "model")
    return tmp_path / "model"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_format_1_still_gives_its_events():
    events = SoundEventDetector.from_hparams(FORMAT_1 / "model").detect_file(FORMAT_1 / "clip.flac")
    assert tuple(events) == read_labels(FORMAT_1 / "events.tsv").events["clip.flac"]
    assert len(events) == 3


@pytest.mark.parametrize("front_end", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_a_moved_folder_gives_the_same_scores(tmp_path, front_end):
    detector = save_untrained(tmp_path / "run/model", architecture(front_end))
    moved = (tmp_path / "run/model").rename(tmp_path / "elsewhere")
    for path in moved.iterdir():
        assert not path.is_symlink() and str(tmp_path).encode() not in path.read_bytes()
    saved, waveforms = load_model(moved), torch.randn(2, 8000)
    torch.testing.assert_close(saved.detector(waveforms), detector(waveforms), rtol=0, atol=0)
    assert (saved.labels, saved.window_seconds) == (LABELS, 2.0)
    assert "Classes: Bell, Hiss, Knock" in (moved / "README.md").read_text()


def test_values_are_read_as_hyperpyyaml_reads_them(tmp_path):
    front_end = """!new:glmt_lobes.PSFrontEnd
      n_mels: 016
      filters: (4, 8)
      kernel_sizes: [5, 3]
      band_pooling: [4, 4]
      momentum: 1e-2"""
    detector = save_untrained(tmp_path / "model", architecture(front_end))
    assert repr(load_model(tmp_path / "model").detector) == repr(detector)
    assert load_model(tmp_path / "model").detector.network.front_end.input_norm.momentum == 0.01


def test_a_run_folder_stands_for_its_model(folder):
    assert load_model(folder.parent).labels == LABELS


def test_loading_leaves_the_random_state(folder):
    state = torch.get_rng_state()
    load_model(folder)
    assert torch.equal(torch.get_rng_state(), state)


def test_saving_replaces_a_model_whole_or_not_at_all(folder, monkeypatch):
    save_untrained(folder, labels=("A", "B", "C"))
    assert json.loads((folder / "decoding.json").read_text())["earlier"] == []

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(model_folder, "write_decoding", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_untrained(folder)
    assert load_model(folder).labels == ("A", "B", "C")
    assert list(folder.parent.iterdir()) == [folder]


def test_saving_spares_a_folder_of_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(GlmtError, match="other files"):
        save_untrained(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "value",
    [
        "!apply:os.mkdir [MARK]",
        "!applyref:os.mkdir [MARK]",
        "!new:logging.FileHandler [MARK]",
        "!new:glmt_lobes.core.files.Path [MARK]",
        "!new:glmt_lobes.SoundEventDetector {}",
        "!name:os.mkdir",
        "!module:os",
        "!include:model.json",
        "!ref <model.forward>",
        "!copy <model>",
        "!!python/object/apply:os.mkdir [MARK]",
        "!<tag:yaml.org,2002:python/object/apply:os.mkdir> [MARK]",
        "[{deep: !apply:os.mkdir [MARK]}]",
    ],
)
def test_anything_but_lobes_is_refused_before_building(folder, monkeypatch, value):
    mark, built = folder / "mark", []
    with (folder / "hyperparams.yaml").open("a") as file:
        file.write(f"extra: {value.replace('MARK', str(mark))}\n")
    monkeypatch.setattr("glmt_lobes.lobes.features.LogMel.__init__", lambda *_, **__: built.append(1))
    with pytest.raises(GlmtError, match="trust_code"):
        load_model(folder)
    assert not mark.exists() and not built


def test_a_value_in_parentheses_runs_no_code(folder):
    with (folder / "hyperparams.yaml").open("a") as file:
        file.write(f"extra: (!!python/object/apply:os.mkdir [{folder / 'mark'}])\n")
    with pytest.raises(GlmtError):
        load_model(folder)
    assert not (folder / "mark").exists()


def test_each_trusted_folder_gets_its_own_classes(folder, tmp_path):
    edit(folder / "hyperparams.yaml", "glmt_lobes.PSFrontEnd", "own_lobes.FrontEnd")
    for number in (1, 2):
        copy = shutil.copytree(folder, tmp_path / str(number))
        code = f"from glmt_lobes import PSFrontEnd\nclass FrontEnd(PSFrontEnd):\n    number = {number}\n"
        (copy / "own_lobes.py").write_text(code)
        with pytest.raises(GlmtError, match=r"own_lobes\.FrontEnd.*trust_code"):
            load_model(copy)
        assert load_model(copy, trust_code=True).detector.network.front_end.number == number


@pytest.mark.parametrize("name", ["model.json", "hyperparams.yaml", "weights.safetensors", "decoding.json"])
@pytest.mark.parametrize("damage", ["missing", "empty", "halved", "binary"])
def test_a_damaged_file_is_named_in_one_line(folder, name, damage):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage != "missing":
        damaged = {"empty": b"", "halved": content[: len(content) // 2], "binary": b"\xff" + content[1:]}
        (folder / name).write_bytes(damaged[damage])
    with pytest.raises(GlmtError, match=name) as caught:
        load_model(folder)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.json", '"format_version": 1', '"format_version": 2', "format 2.*upgrade"),
        ("model.json", '"Bell"', '"Hiss"', "distinct names"),
        ("model.json", '"Bell"', '"Gong"', "other classes"),
        ("model.json", '"window_seconds": 2.0', '"window_seconds": 1e9', "window_seconds"),
        ("hyperparams.yaml", "hidden_size: 4", "hidden_size: 5", "does not fit the weights"),
        ("hyperparams.yaml", "LogMel {n_mels: 16}", "LogMel {n_mels: 8}", "does not fit the weights"),
        ("hyperparams.yaml", "hidden_size: 4", "colour: red", "colour"),
        ("hyperparams.yaml", "model: !new:glmt_lobes.Detector", "model:", "not a glmt_lobes.Detector"),
    ],
)
def test_parts_that_disagree_are_refused(folder, name, old, new, message):
    edit(folder / name, old, new)
    with pytest.raises(GlmtError, match=message):
        load_model(folder)


LOAD_EACH = """
import resource, sys
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.inference.model_folder import load_model
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**31,) * 2)
for folder in sys.argv[1:]:
    try:
        load_model(folder)
    except GlmtError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_absurd_sizes_are_refused_under_a_cap_on_memory_and_time(folder, tmp_path):
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    edits = {
        "layers is 1,000,000": ("hidden_size: 4", "hidden_size: 4, layers: 1000000"),
        "larger than the weights": ("hidden_size: 4", "hidden_size: 2000, layers: 30"),
        "sample_rate is 200,000,000": ("{n_mels: 16}", "{n_mels: 16, sample_rate: 200000000}"),
        "n_fft is": ("LogMel {n_mels: 16}", "LogMel [16000, 1000000000]"),
        "n_fft times n_mels": ("{n_mels: 16}", "{n_mels: 2000, n_fft: 1000000}"),
        "would not fit in memory": ("{n_mels: 16}", "{n_mels: 16, sample_rate: 700000, hop_length: 1}"),
        "over 20,000 values": ("model: !new", f"a0: &a0 [1]\n{doubling}model: !new"),
    }
    folders = [shutil.copytree(folder, tmp_path / str(number)) for number in range(len(edits))]
    for copy, (old, new) in zip(folders, edits.values(), strict=True):
        path = copy / "hyperparams.yaml"
        path.write_text(path.read_text().replace(old, new, 1))
    done = subprocess.run(
        [sys.executable, "-c", LOAD_EACH, *folders], capture_output=True, text=True, timeout=120
    )
    for message, line in zip(edits, done.stdout.splitlines(), strict=True):
        assert message in line


def test_one_changed_bit_in_the_weights_is_noticed(folder):
    content = bytearray((folder / "weights.safetensors").read_bytes())
    content[-5] ^= 1
    (folder / "weights.safetensors").write_bytes(content)
    with pytest.raises(GlmtError, match="checksum"):
        load_model(folder)
