"""From a run's settings to its corpus, caches and batches."""

import logging
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from speechbrain.dataio.dataloader import make_dataloader
from speechbrain.utils.distributed import ddp_barrier
from torch import Tensor
from torch.utils.data import DataLoader

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip, FrameGrid
from glmt_lobes.data.batches import clip_dataset, collate
from glmt_lobes.data.corpus import prepare_corpus
from glmt_lobes.data.feature_cache import FeatureCache
from glmt_lobes.data.sampler import StreamBatchSampler, mixed_plan, uniform_plan
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.training import processes
from glmt_lobes.training.scoring import ClipSet

logger = logging.getLogger(__name__)


def cache_folder(hparams: Mapping[str, Any]) -> Path:
    return Path(hparams["cache_folder"]).expanduser() if hparams["cache_folder"] else user_cache_path("glmt")


def read_corpus(hparams: Mapping[str, Any]) -> Corpus:
    return prepare_corpus(
        Path(hparams["data_folder"]).expanduser() if hparams["data_folder"] else None,
        hparams["subsets"],
        window_seconds=hparams["window_seconds"],
        validation_share=hparams["validation_share"],
        cache_folder=cache_folder(hparams),
    )


def split_for_selection(corpus: Corpus, held_out_share: float) -> tuple[Corpus, Sequence[Clip]]:
    """The corpus to train on, and the clips that choose the best epoch."""
    if not held_out_share:
        return corpus, corpus.test_sets["validation"]
    recordings = sorted({clip.digest for clip in corpus.strong})
    held_out = set(
        np.random.default_rng(0).permutation(recordings)[: round(held_out_share * len(recordings))]
    )
    if not held_out:
        raise GlmtError("held_out_strong_share leaves no strongly labelled clip to choose the epoch by")
    kept = tuple(clip for clip in corpus.strong if clip.digest not in held_out)
    return replace(corpus, strong=kept), [clip for clip in corpus.strong if clip.digest in held_out]


def make_sampler(hparams: Mapping[str, Any], corpus: Corpus) -> StreamBatchSampler:
    if hparams["stage"] == "gl":
        plan = uniform_plan(corpus, hparams["batch_size"], hparams["min_labelled_share"])
    else:
        plan = mixed_plan(corpus, hparams["batch_mix"])
    steps = max(plan.natural_steps, hparams["min_steps_per_epoch"])
    steps = min(steps, hparams["max_steps_per_epoch"] or steps)
    together = 2 if hparams.get("overlay_share") else 1
    return StreamBatchSampler(
        plan.streams, steps, hparams["seed"], processes.rank(), processes.world_size(), together
    )


def _ignore_interrupts(_worker: int) -> None:
    """Ctrl-C and torchrun signal the whole process group, and the main process needs its loaders to save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)


@dataclass(frozen=True)
class Inputs:
    labels: tuple[str, ...]
    grid: FrameGrid
    device: str
    features: FeatureCache
    embeddings: FeatureCache | None

    @classmethod
    def prepare(cls, settings: Settings, hparams: Mapping[str, Any], corpus: Corpus, device: str) -> "Inputs":
        """Compute whatever the cache lacks."""
        clips = [*corpus.training, *(clip for clips in corpus.test_sets.values() for clip in clips)]
        # PT takes no part in the evaluation set's scores.
        needs = {
            "compute_features": clips,
            "tag_encoder": [*corpus.training, *corpus.test_sets["validation"]],
        }
        caches = {}
        logger.info("Features are cached in %s", cache_folder(hparams))
        for key, needed in needs.items():
            if hparams.get(key) is not None:
                description = f"{settings.resolved_text(key)} {hparams[key].extra_repr()}"
                caches[key] = cache = FeatureCache(cache_folder(hparams), hparams[key], description)
                share = [needed[row] for row in processes.own_share(len(needed))]
                cache.fill(share, device, progress_bar=not hparams["noprogressbar"] and processes.rank() == 0)
                ddp_barrier()
                cache.fill(needed, device)  # The rest, on a node that has a cache of its own.
        extractor = hparams["compute_features"]
        grid = FrameGrid(extractor.hop_length, extractor.sample_rate)
        return cls(corpus.labels, grid, device, caches["compute_features"], caches.get("tag_encoder"))

    def clip_set(self, clips: Sequence[Clip], for_pt: bool = False) -> ClipSet:
        dataset = clip_dataset(
            clips, self.labels, self.grid, self.features, self.embeddings if for_pt else None
        )
        return ClipSet(clips, dataset, self.labels, self.device)

    def loader(
        self, clips: Sequence[Clip], guide: Tensor | None, sampler: StreamBatchSampler, workers: int | None
    ) -> DataLoader:
        # On the CPU, reading the cache takes less than loader processes would cost.
        on_cpu = self.device == "cpu"
        workers = (0 if on_cpu else 4) if workers is None else workers
        loader: DataLoader = make_dataloader(
            clip_dataset(clips, self.labels, self.grid, self.features, self.embeddings, guide),
            batch_sampler=sampler,
            collate_fn=collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=_ignore_interrupts,
            pin_memory=self.device.startswith("cuda"),
        )
        return loader
