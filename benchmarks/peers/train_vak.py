"""Train vak's TweetyNet for a given CPU time, and save its frame posteriors."""

import logging
import time
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import common
import lightning
import numpy as np
import pandas as pd
import torch
import vak
from torch.utils.data import DataLoader
from vak.datapipes.frame_classification import InferDatapipe, TrainDatapipe
from vak.prep.spectrogram_dataset.spect import spectrogram

HOPS = {"cough": 160, "finch": 64}
FFT, FLOOR, WINDOW, BATCH = 512, 6.25, 176, 8
HIDDEN, LEARNING_RATE = 256, 0.001


class Deadline(lightning.Callback):
    def __init__(self, deadline: float) -> None:
        self.deadline = deadline

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        trainer.should_stop = time.process_time() >= self.deadline


def make_trainer(*callbacks: lightning.Callback) -> lightning.Trainer:
    return lightning.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


class Vak:
    def __init__(self, corpus: common.Corpus, folder: Path) -> None:
        self.corpus, self.folder, self.hop = corpus, folder, HOPS[corpus.name]
        self.labelmap = vak.common.labels.to_map(set(corpus.labels))
        splits = {split: self._prepare(split) for split in corpus.splits}
        standardizer = vak.transforms.FramesStandardizer.fit_inputs_targets_csv_path(
            folder / "strong.csv", folder, "strong"
        )
        options = {"window_size": WINDOW, "frames_standardizer": standardizer}
        self.windows = TrainDatapipe(**splits.pop("strong"), **options)
        # vak reads a whole file for each window, a cost that its loader's workers would hide.
        self.windows._load_frames = cache(self.windows._load_frames)
        self.held_out = {
            split: InferDatapipe(**prepared, **options, return_padding_mask=True)
            for split, prepared in splits.items()
        }
        config = {"network": {"hidden_size": HIDDEN}, "optimizer": {"lr": LEARNING_RATE}}
        self.model = vak.models.get(
            "TweetyNet", config, self.windows.shape, len(self.labelmap), self.labelmap
        )
        del self.model.metrics["character_error_rate"]  # It raises on a recording with no event.

    def _prepare(self, split: str) -> dict[str, Any]:
        """Stand in for `vak prep`, which draws its own splits and rejects recordings with no event."""
        rows, lengths = [], []
        for index, recording in enumerate(self.corpus.splits[split]):
            frames, targets = self._frames_and_targets(recording)
            frames_path, targets_path = f"{split}{index}.spect.npz", f"{split}{index}.npy"
            np.savez(self.folder / frames_path, s=frames)
            np.save(self.folder / targets_path, targets)
            rows.append({"split": split, "frames_path": frames_path, "multi_frame_labels_path": targets_path})
            lengths.append(len(targets))
        table = pd.DataFrame(rows)
        table.to_csv(self.folder / f"{split}.csv")
        return {
            "dataset_path": self.folder,
            "dataset_df": table,
            "input_type": "spect",
            "split": split,
            "sample_ids": np.repeat(np.arange(len(lengths)), lengths),
            "inds_in_sample": np.concatenate([np.arange(length) for length in lengths]),
            "frame_dur": self.hop / self.corpus.sample_rate,
        }

    def _frames_and_targets(self, recording: common.Recording) -> tuple[np.ndarray, np.ndarray]:
        rate, events = self.corpus.sample_rate, recording.events
        # The padding centres frame i on the i-th hop.
        audio = np.pad(recording.audio.astype(float), (FFT - self.hop) // 2, mode="reflect")
        with np.errstate(divide="ignore", invalid="ignore"):  # Digital silence ends up at the floor.
            frames, _, _ = spectrogram(audio, rate, FFT, self.hop, thresh=FLOOR, transform_type="log_spect")
        targets = vak.transforms.frame_labels.from_segments(
            [self.labelmap[event.label] for event in events],
            [event.onset for event in events],
            [event.offset for event in events],
            (np.arange(frames.shape[1]) + 0.5) * self.hop / rate,
        )
        # vak divides by the peak, which is 0 in a silent recording.
        return np.nan_to_num(frames, nan=-FLOOR).astype(np.float32), targets

    def train_until(self, deadline: float) -> int:
        trainer = make_trainer(Deadline(deadline))
        trainer.fit(self.model.train(), DataLoader(self.windows, BATCH, shuffle=True))
        return trainer.global_step

    def validate(self) -> float:
        trainer = make_trainer()
        trainer.validate(self.model, DataLoader(self.held_out["validation"]), verbose=False)
        return float(trainer.callback_metrics["val_acc"])

    def get_weights(self) -> dict[str, torch.Tensor]:
        return deepcopy(self.model.state_dict())

    def set_weights(self, weights: dict[str, torch.Tensor]) -> None:
        self.model.load_state_dict(weights)

    @torch.no_grad()
    def posteriors(self, split: str) -> Iterator[np.ndarray]:
        self.model.eval()
        for item in DataLoader(self.held_out[split], batch_size=None):
            yield self.model(item["frames"]).softmax(1).transpose(1, 2).flatten(0, 1).numpy()


def main() -> None:
    arguments = common.parse_arguments(__doc__, HOPS)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    torch.set_num_threads(1)  # OMP_NUM_THREADS alone leaves more than one here.
    lightning.seed_everything(arguments.seed)
    corpus = common.read_corpus(arguments.data)
    with TemporaryDirectory() as folder:
        common.train(Vak(corpus, Path(folder)), corpus, arguments.output, arguments.minutes)


if __name__ == "__main__":
    main()
