"""SpeechBrain's and PyTorch's own parts in the YAML's slots, and objects that can't fit."""

import re

import pytest
import soundfile
import torch

from glmt_lobes import SoundEventDetector
from glmt_lobes.runs.results import Run
from tests.recipe.runs import assert_same_run, checkpoint, read_json, train

FBANK = (
    "--compute_features=!new:speechbrain.lobes.features.Fbank"
    " {n_mels: 32, n_fft: 1024, win_length: 64, hop_length: 40}"
)
AUGMENTER = "!new:speechbrain.augment.augmenter.Augmenter"
DROP = (
    "!new:speechbrain.augment.freq_domain.SpectrogramDrop {drop_length_low: 2, drop_length_high: 6, dim: 2}"
)
SCHEDULERS = "!new:speechbrain.nnet.schedulers."
TORCH_SCHEDULERS = "!name:torch.optim.lr_scheduler."


@pytest.fixture
def rates(monkeypatch):
    """The learning rate of each step that Adam really takes in a run."""
    seen, step = [], torch.optim.Adam.step

    def watched(optimizer):
        if len(optimizer.param_groups[0]["params"]) > 1:  # Not the dry run's.
            seen.append(optimizer.param_groups[-1]["lr"])
        return step(optimizer)

    monkeypatch.setattr(torch.optim.Adam, "step", watched)
    return seen


def test_fbank_trains_both_steps_and_the_model_scores_as_the_run_did(toy_corpus, tmp_path):
    assert train("gl", toy_corpus, tmp_path / "gl", FBANK) == 0
    assert train("mt", toy_corpus, tmp_path / "other", "--pretrained_ps") == 1
    assert train("mt", toy_corpus, tmp_path / "mt", FBANK, "--pretrained_ps") == 0
    run, detector = Run(tmp_path / "mt"), SoundEventDetector.from_hparams(tmp_path / "mt")
    clip, saved = run.clips("eval")[0], run.scores(run.detector, "eval")[0]
    assert detector.score_file(clip.audio).frames == pytest.approx(saved.frames, abs=1e-3)
    samples = soundfile.read(clip.audio, dtype="float32")[0][None, :30000]
    alone = detector(torch.from_numpy(samples))[0][0].numpy()
    assert detector.score_batch(samples)[0].frames == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    "augmenter",
    [
        DROP,
        f"{AUGMENTER} {{augmentations: [{DROP}]}}",
        f"{{transforms: [{DROP}]}}",
    ],
    ids=["bare", "speechbrain's augmenter", "within ours"],
)
def test_speechbrains_augmenters_change_training_and_continue_exactly(toy_corpus, tmp_path, augmenter):
    assert train("mt", toy_corpus, tmp_path / "plain") == 0
    assert train("mt", toy_corpus, tmp_path / "whole", f"--augmenter={augmenter}") == 0
    for epochs in (1, 2):
        overrides = [f"--augmenter={augmenter}", f"--number_of_epochs={epochs}"]
        assert train("mt", toy_corpus, tmp_path / "parts", *overrides) == 0
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    plain, dropped = (read_json(tmp_path / name / "history.json") for name in ("plain", "whole"))
    assert plain["epochs"][0]["loss"] != dropped["epochs"][0]["loss"]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("{decay: 0.5, decay_epochs: 1}", [8, 8, 4, 4, 2, 2]),
        ("{decay: 1.0, anneal_epochs: 3}", [8, 7.464102, 6, 4, 2, 0.535898]),
        (SCHEDULERS + "LinearScheduler [0.008, 0.002, 3]", [8, 8, 5, 5, 2, 2]),
        (SCHEDULERS + "NewBobScheduler {initial_value: 0.008, improvement_threshold: 9}", [8, 8, 8, 8, 4, 4]),
        (SCHEDULERS + "NoamScheduler {lr_initial: 0.006, n_warmup_steps: 6}", [1, 2, 3, 4, 5, 6]),
        (
            SCHEDULERS + "WarmCoolDecayLRSchedule {lr: 0.01, warmup: 10, cooldown: 1, total_steps: 20}",
            [1, 2, 3, 4, 5, 6],
        ),
        (TORCH_SCHEDULERS + "StepLR {step_size: 1, gamma: 0.5}", [8, 8, 4, 4, 2, 2]),
        (
            TORCH_SCHEDULERS + "ReduceLROnPlateau {patience: 0, factor: 0.5, threshold: 0.99}",
            [8, 8, 8, 8, 4, 4],
        ),
        (TORCH_SCHEDULERS + "CyclicLR {base_lr: 0.001, max_lr: 0.004, step_size_up: 3}", [1, 2, 3, 4, 3, 2]),
    ],
)
def test_each_schedule_reaches_the_optimizer_across_a_break(toy_corpus, tmp_path, rates, schedule, expected):
    for epochs in (1, 3):
        overrides = [f"--lr_schedule={schedule}", "--lr=0.008", "--max_steps_per_epoch=2"]
        assert train("gl", toy_corpus, tmp_path, *overrides, f"--number_of_epochs={epochs}") == 0
    assert [1000 * rate for rate in rates] == pytest.approx(expected, rel=1e-5)


class Encoder(torch.nn.Module):
    sample_rate, gain = 8000, 1.0

    def forward(self, waveforms):
        return (self.gain * waveforms.unfold(1, 5, 800)).bfloat16()


def test_any_encoder_can_teach_and_a_change_in_it_is_not_hidden_by_the_cache(
    toy_corpus, tmp_path, monkeypatch
):
    options = ["--preset=pretrained", f"--tag_encoder=!new:{__name__}.Encoder", "--encoder_size=5"]
    options.append(f"--cache_folder={tmp_path / 'cache'}")
    assert train("gl", toy_corpus, tmp_path / "gl", *options) == 0
    assert checkpoint(tmp_path / "gl")["distillation.linear.weight"].shape == (5, 24)
    monkeypatch.setattr(Encoder, "gain", 2.0)
    assert train("mt", toy_corpus, tmp_path / "mt", *options, "--pretrained_ps") == 0
    log_mel, first, second = sorted(
        len(list(path.rglob("*.npy"))) for path in tmp_path.glob("cache/features/*")
    )[::-1]
    assert (log_mel, first, second) == (66, 60, 54)  # Step 2 has no use for validation's embeddings.


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "--compute_features=!new:torch.nn.Identity",
            r"compute_features needs a module from \[batch, samples\]",
        ),
        ("--augmenter=!new:torch.nn.Flatten", "augmenter needs .* keeps the shape"),
        (
            f"--augmenter={AUGMENTER} {{concat_original: true, augmentations: [{DROP}]}}",
            r"augmenter needs .* it gives \[8, 26, 32\] for \[4, 26, 32\]",
        ),
        ("--lr_schedule=0.5", "lr_schedule needs a function"),
        (f"--lr_schedule={SCHEDULERS}LinearScheduler [0.1, 0.01, 0]", "lr_schedule needs|cannot build"),
        ("--brain=!name:speechbrain.Brain", "brain needs !name: of a subclass of glmt_lobes.EventBrain"),
        ("--batch_plan=16", "batch_plan needs"),
        ("--opt_class=!name:torch.nn.Linear", "opt_class needs"),
        ("--losses={mine: !new:torch.nn.MSELoss }", r"losses.mine needs .* loss\(outputs, batch\)"),
        ("--losses={mine: !name:builtins.slice }", "losses.mine needs .* it gives a slice"),
        ("--losses={clip: {scores: student.tags}}", "losses.clip needs .* no attribute 'tags'"),
        ("--losses={frame: {weight: -1}}", "weight must be a number of at least 0"),
        ("--tag_encoder=!new:torch.nn.Identity", "tag_encoder needs a module with a sample_rate"),
        ("--overlay_share=2", "share must be a number from 0 to 1"),
        ("--teacher_decay=1.5", "teacher_decay must be a number from 0 to 1"),
        ("--batch_mix={tagged: 3}", "counts of weak, strong and unlabelled"),
        ("--hop_length=0", "hop_length must be a whole number"),
    ],
)
def test_an_object_that_cannot_fit_is_refused_before_training(
    toy_corpus, tmp_path, override, message, capsys
):
    assert train("mt", toy_corpus, tmp_path / "run", override) == 1
    assert not (tmp_path / "run").exists()
    line = capsys.readouterr().err.splitlines()[-1]
    assert re.search(message, line)
