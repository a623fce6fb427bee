"""Train DAS's TCN for a given CPU time, and save its frame posteriors."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict

os.environ["KERAS_BACKEND"] = "torch"
os.environ["KERAS_TORCH_DEVICE"] = "cpu"

import common
import das
import keras
import numpy as np
import pandas as pd
import torch
from das.make_dataset import make_annotation_matrix, normalize_probabilities

# The hop is 2 ** nb_pre_conv samples, and a chunk is nb_hist.
SETS = {
    "cough": {"nb_pre_conv": 7, "pre_nb_dft": 256, "nb_hist": 32768},
    "finch": {"nb_pre_conv": 4, "pre_nb_dft": 64, "nb_hist": 4096},
}
FILTERS, KERNEL, STACKS, BATCH = 32, 16, 3, 8


class Deadline(keras.callbacks.Callback):
    def __init__(self, deadline: float) -> None:
        super().__init__()
        self.deadline, self.steps = deadline, 0

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        self.steps += 1
        self.model.stop_training = time.process_time() >= self.deadline


class Das:
    def __init__(self, corpus: common.Corpus) -> None:
        settings = SETS[corpus.name]
        self.corpus, self.hop, self.chunk = corpus, 2 ** settings["nb_pre_conv"], settings["nb_hist"]
        self.classes = ["noise", *corpus.labels]
        self.training = self._batches("strong", shuffle=True)
        self.validation = self._batches("validation", shuffle=False)
        self.model = das.models.tcn_stft(
            nb_freq=1,
            nb_classes=len(self.classes),
            nb_filters=FILTERS,
            kernel_size=KERNEL,
            nb_conv=STACKS,
            **settings,
        )

    def _batches(self, split: str, shuffle: bool) -> das.io.AudioSequence:
        """A split's recordings end to end, in chunks whose edges the loss ignores, as in `das train`."""
        recordings, edge = self.corpus.splits[split], KERNEL * STACKS
        return das.io.AudioSequence(
            np.concatenate([recording.audio for recording in recordings])[:, None],
            np.concatenate([self._targets(recording) for recording in recordings]),
            batch_size=BATCH,
            shuffle=shuffle,
            nb_hist=self.chunk,
            stride=self.chunk - 2 * edge,
            data_padding=edge,
            with_y_hist=True,
        )

    def _targets(self, recording: common.Recording) -> np.ndarray:
        table = pd.DataFrame(map(asdict, recording.events))
        table = table.rename(columns={"onset": "start_seconds", "offset": "stop_seconds", "label": "name"})
        targets = make_annotation_matrix(table, len(recording.audio), self.corpus.sample_rate, self.classes)
        return normalize_probabilities(targets).astype(np.float16)

    def train_until(self, deadline: float) -> int:
        callback = Deadline(deadline)
        self.model.fit(self.training, epochs=sys.maxsize, callbacks=[callback], verbose=0)
        return callback.steps

    def validate(self) -> float:
        return -self.model.evaluate(self.validation, verbose=0)

    def get_weights(self) -> list[np.ndarray]:
        return self.model.get_weights()

    def set_weights(self, weights: list[np.ndarray]) -> None:
        self.model.set_weights(weights)

    @torch.no_grad()
    def posteriors(self, split: str) -> Iterator[np.ndarray]:
        """DAS's `predict` blanks a recording's end, so the chunks are cut here, with whole hops to spare."""
        margin = self.chunk // 8
        for recording in self.corpus.splits[split]:
            audio = np.pad(recording.audio, (margin, self.chunk - margin - 1))
            chunks = np.lib.stride_tricks.sliding_window_view(audio, self.chunk)[:: self.chunk - 2 * margin]
            samples = self.model.predict_on_batch(chunks[..., None].copy())[:, margin:-margin]
            yield samples.reshape(-1, self.hop, len(self.classes)).mean(axis=1)


def main() -> None:
    arguments = common.parse_arguments(__doc__, SETS)
    torch.set_num_threads(1)
    keras.utils.set_random_seed(arguments.seed)
    corpus = common.read_corpus(arguments.data)
    common.train(Das(corpus), corpus, arguments.output, arguments.minutes)


if __name__ == "__main__":
    main()
