"""Time detection at the paper's size on the CPU: plain PyTorch, glmt and ONNX Runtime.

All three read one file, score the same windows in float32 and decode alike.
Each runs in a process of its own, so the time to the first scores includes starting up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from glmt_lobes.core.allocator import keep_freed_memory
from glmt_lobes.core.types import FrameGrid
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.decoding.settings import DESED_WINDOWS, build_settings
from glmt_lobes.inference.events import decode_pieces
from glmt_lobes.inference.windows import Scores, WindowScorer

GRID, WINDOW_SECONDS = FrameGrid(255, 16000), 10.0
LABELS = tuple(DESED_WINDOWS)
SETTINGS = build_settings({}, LABELS, [])
ARCHITECTURE = """\
model: !new:glmt_lobes.Detector
  features: !new:glmt_lobes.LogMel
  normalizer: !new:glmt_lobes.DomainNormalizer
  network: !new:glmt_lobes.EventNetwork
    front_end: !new:glmt_lobes.PSFrontEnd
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
    event_scorers: !new:glmt_lobes.EventScorers
    frame_scorer: !new:glmt_lobes.FrameScorer
    instance_pooling: !new:glmt_lobes.InstanceAttentionPooling
"""

# Each variant imports only what it needs, as that is part of its time to the first scores.


def plain_scorer(folder: Path) -> WindowScorer:
    import plain
    import torch
    import torchaudio
    from safetensors.torch import load_file

    weights = load_file(folder / "model/weights.safetensors")
    mean, deviation = weights.pop("normalizer.mean")[0], weights.pop("normalizer.deviation")[0]
    network = plain.mean_teacher_student().eval()
    network.load_state_dict({name.removeprefix("network."): value for name, value in weights.items()})
    mel = torchaudio.transforms.MelSpectrogram(
        n_fft=2048,
        hop_length=GRID.hop,
        power=1,
        window_fn=torch.hamming_window,
        wkwargs={"periodic": False},
        mel_scale="slaney",
    )

    @torch.no_grad()
    def score_clip(samples: np.ndarray) -> Scores:
        decibels = torchaudio.functional.amplitude_to_DB(mel(torch.from_numpy(samples)), 20, 1e-5, 0, 80)
        frames, embedding_clip, instance_clip = network((decibels.T[None] - mean) / deviation)
        return frames[0].numpy(), (embedding_clip + instance_clip)[0].numpy() / 2

    return WindowScorer(score_clip, LABELS, GRID, WINDOW_SECONDS)


def glmt_scorer(folder: Path) -> WindowScorer:
    from glmt_lobes.inference.clip_scorer import command_scorer
    from glmt_lobes.inference.model_folder import load_model

    keep_freed_memory()  # As `glmt detect` does.
    return command_scorer(load_model(folder / "model"), "cpu")


def onnx_scorer(folder: Path) -> WindowScorer:
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "model.onnx")

    def score_clip(samples: np.ndarray) -> Scores:
        frames, clip = session.run(None, {"waveforms": samples[None]})
        return frames[0], clip[0]

    return WindowScorer(score_clip, LABELS, GRID, WINDOW_SECONDS)


VARIANTS = {"plain PyTorch": plain_scorer, "glmt": glmt_scorer, "ONNX Runtime": onnx_scorer}


def prepare(folder: Path, minutes: float) -> None:
    import torch
    from hyperpyyaml import load_hyperpyyaml

    from glmt_lobes.inference.model_folder import SavedModel, load_model, save_model
    from glmt_lobes.inference.onnx_export import export_onnx

    torch.manual_seed(0)
    model = SavedModel(load_hyperpyyaml(ARCHITECTURE)["model"], LABELS, WINDOW_SECONDS, SETTINGS)
    save_model(folder / "model", model, ARCHITECTURE, {})
    export_onnx(load_model(folder / "model"), folder / "model.onnx")
    noise = np.random.default_rng(0)
    with soundfile.SoundFile(folder / "audio.wav", "w", GRID.sample_rate, 1) as file:
        # One unbroken scene is the most work, as every window overlaps the next.
        for _ in range(round(minutes * 60)):
            file.write(noise.normal(0, 0.1, GRID.sample_rate))


def measure(variant: str, folder: Path) -> None:
    scorer = VARIANTS[variant](folder)
    report = {}

    def pieces():
        for piece in scorer.pieces(stream_audio(folder / "audio.wav", GRID.sample_rate), "audio.wav"):
            if not report:
                report.update(first_at=time.time(), scores=piece.frames.tolist())
            yield piece

    start, cpu_start = time.perf_counter(), time.process_time()
    list(decode_pieces(pieces(), SETTINGS))
    report.update(seconds=time.perf_counter() - start, cpu_seconds=time.process_time() - cpu_start)
    print(json.dumps(report))


def run(*arguments: object) -> str:
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE
    ).stdout.decode()


def help_seconds() -> float:
    start = time.perf_counter()
    run("-m", "glmt_lobes", "--help")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="how much audio (default: 60)")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure[0], Path(options.measure[1]))

    reports = {}
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), options.minutes)
        for variant in VARIANTS:
            launched = time.time()
            reports[variant] = json.loads(run(__file__, "--measure", variant, folder))
            reports[variant]["first_at"] -= launched
    reference = reports["plain PyTorch"]
    print(f"| {options.minutes:g} min | Seconds | CPU (s) | Times real time | Speed-up | First scores (s) |")
    print("|---|---|---|---|---|---|")
    for variant, report in reports.items():
        np.testing.assert_allclose(report["scores"], reference["scores"], atol=1e-3, err_msg=variant)
        seconds = report["seconds"]
        real_time = options.minutes * 60 / seconds
        print(
            f"| {variant} | {seconds:.1f} | {report['cpu_seconds']:.1f} | {real_time:.0f} "
            f"| {reference['seconds'] / seconds:.1f} | {report['first_at']:.1f} |"
        )
    print(f"\n`glmt --help`: {np.median([help_seconds() for _ in range(5)]):.2f} s")


if __name__ == "__main__":
    main()
