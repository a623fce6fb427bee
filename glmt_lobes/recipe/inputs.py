"""From a run's settings and corpus to its caches and batches."""

import atexit
import hashlib
import logging
import multiprocessing.util  # Its own exit hook, which ends the loaders, must be there before ours.
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from speechbrain.utils.distributed import ddp_barrier
from torch.utils.data import DataLoader

from glmt_lobes.core.corpus import Corpus
from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.types import Clip
from glmt_lobes.core.yaml_trees import flattened
from glmt_lobes.data.batches import ClipDataset, InOrder, collate
from glmt_lobes.data.crops import CropStream
from glmt_lobes.data.feature_cache import FeatureCache
from glmt_lobes.data.sampler import StreamBatchSampler
from glmt_lobes.data.survey import cache_folder
from glmt_lobes.data.windows import in_windows, is_long
from glmt_lobes.lobes.features import LogMel, feature_grid
from glmt_lobes.lobes.pretrained_encoder import PretrainedEncoder
from glmt_lobes.recipe.dry_run import probe
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.training import processes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaders:
    """A run's batches. Under `torchrun`, each process has its share of them."""

    training: DataLoader
    validation: DataLoader  #: Chooses the best epoch.
    test_sets: Mapping[str, DataLoader]  #: "validation", and "eval" where there is one.
    #: For a brain that tags, with the encoder's embeddings.
    unlabelled: DataLoader
    validation_windows: DataLoader
    trained_on: Sequence[Clip]


def make_loaders(
    settings: Settings, hparams: Mapping[str, Any], whole: Corpus, guide: Any, tags: bool
) -> Loaders:
    """Fills the caches and fits the normaliser. `guide` gives clips' scores from step 1, or is None.

    A brain that `tags` gets the encoder's embeddings of validation clips too.
    """
    corpus, selection = _split_for_selection(whole, hparams.get("held_out_strong_share", 0))
    grid, device = feature_grid(hparams["compute_features"]), hparams["device"]
    logger.info("Features are cached in %s", cache_folder(hparams))
    plan = hparams["batch_plan"](corpus)
    if plan.clips and guide:
        raise GlmtError("PT's tags are of whole clips, so guide_weight doesn't go with random crops")
    trained_on = plan.clips or corpus.training
    is_too_long = partial(is_long, window_seconds=hparams["window_seconds"])
    windows = in_windows(selection, hparams["window_seconds"]) if tags else ()
    tested = [
        clip for clips in (selection, *whole.test_sets.values()) for clip in clips if not is_too_long(clip)
    ]
    features = _filled_cache(
        settings,
        hparams,
        "compute_features",
        grid.sample_rate,
        [*trained_on, *tested, *windows, *(corpus.unlabelled if tags else ())],
    )
    for stream in plan.streams:
        if isinstance(stream, CropStream):
            stream.listen(features.open, grid)
    embeddings = None
    if (encoder := hparams.get("tag_encoder")) is not None:
        needed = [*trained_on, *windows, *(corpus.unlabelled if tags else ())]
        embeddings = _filled_cache(settings, hparams, "tag_encoder", encoder.sample_rate, needed)
        if hparams["encoder_size"] not in (None, size := embeddings.read(needed[0]).shape[1]):
            raise GlmtError(f"the encoder gives {size} features: set encoder_size to that")
    if not hparams.get("start_from"):  # That model's weights suit its own statistics.
        hparams["modules"]["normalizer"].fit((features.read(clip), clip.synthetic) for clip in trained_on)

    def in_order(clips: Sequence[Clip], with_embeddings: bool = False) -> DataLoader:
        share = [clips[row] for row in processes.own_share(len(clips))]
        dataset = ClipDataset(share, corpus.labels, grid, features, embeddings if with_embeddings else None)
        return DataLoader(InOrder(dataset, is_too_long), batch_size=None)

    steps = max(plan.natural_steps, hparams["min_steps_per_epoch"])
    steps = min(steps, hparams["max_steps_per_epoch"] or steps)
    place = processes.rank(), processes.world_size()
    # On the CPU, reading the cache takes less than loader processes would cost.
    workers = hparams["num_workers"] if hparams["num_workers"] is not None else 0 if device == "cpu" else 4
    guide_scores = guide(corpus.training) if guide else None
    training = DataLoader(
        ClipDataset(corpus.training, corpus.labels, grid, features, embeddings, guide_scores),
        batch_sampler=StreamBatchSampler(plan.streams, steps, hparams["seed"], *place, plan.together),
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=workers > 0,
        worker_init_fn=partial(_outlast_signals, _exit_flag()) if workers else None,
        pin_memory=device.startswith("cuda"),
    )
    test_sets = {split: in_order(clips) for split, clips in corpus.test_sets.items()}
    return Loaders(
        training,
        in_order(selection),
        test_sets,
        in_order(corpus.unlabelled, tags),
        in_order(windows, tags),
        trained_on,
    )


def _split_for_selection(corpus: Corpus, held_out_share: float) -> tuple[Corpus, Sequence[Clip]]:
    """The corpus to train on, and the clips that choose the best epoch."""
    if not held_out_share:
        return corpus, corpus.test_sets["validation"]
    recordings = np.random.default_rng(0).permutation(sorted({clip.digest for clip in corpus.strong}))
    if not (held_out := set(recordings[: round(held_out_share * len(recordings))])):
        raise GlmtError("held_out_strong_share leaves no strongly labelled clip to choose the epoch by")
    kept = tuple(clip for clip in corpus.strong if clip.digest not in held_out)
    return replace(corpus, strong=kept), [clip for clip in corpus.strong if clip.digest in held_out]


def _filled_cache(
    settings: Settings, hparams: Mapping[str, Any], key: str, rate: int, clips: Sequence[Clip]
) -> FeatureCache:
    extractor = hparams[key]
    description = f"{list(flattened(settings[key], key))} {extractor.extra_repr()}"
    if type(extractor) not in (LogMel, PretrainedEncoder):  # Its code or weights can change behind its name.
        description += hashlib.sha256(probe(extractor, rate).to(torch.float16).numpy().tobytes()).hexdigest()
    cache = FeatureCache(cache_folder(hparams), extractor, rate, description)
    shown = not hparams["noprogressbar"] and processes.rank() == 0
    cache.fill([clips[row] for row in processes.own_share(len(clips))], hparams["device"], shown)
    ddp_barrier()
    cache.fill(clips, hparams["device"])  # The rest, on a node that has a cache of its own.
    return cache


def _exit_flag() -> Any:
    """Shared with the loader processes, and set as this one exits."""
    flag = multiprocessing.RawValue("b", False)
    atexit.register(setattr, flag, "value", True)
    return flag


def _outlast_signals(is_exiting: Any, _worker: int) -> None:
    """Ctrl-C and SLURM signal every process, and the main one needs its loaders until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0) if is_exiting.value else None)
