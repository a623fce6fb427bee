"""`glmt fit`'s rules: settings from the training audio and labels, each with its reason."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.core.options import check_value
from glmt_lobes.core.types import WHOLE_CLIP_WINDOWS, Clip
from glmt_lobes.core.yaml_trees import flattened, parse, tag_of
from glmt_lobes.data.findings import counted
from glmt_lobes.data.layout import TRAINING_SUBSETS
from glmt_lobes.data.spectrum import boxed_classes, native_rate, occupied_range
from glmt_lobes.data.survey import CORPUS_SETTINGS, survey_corpus
from glmt_lobes.recipe.continuing import earlier_model, earlier_objects
from glmt_lobes.recipe.settings import Settings

_RATES = (1000, 2000, 4000, 8000, 16000, 24000, 32000, 48000, 64000, 96000, 128000, 192000, 256000, 384000)
#: Resamplers trim what lies above this share of the rate, so events would depend on a file's own rate.
_USABLE = 0.45
#: In seconds. Times are kept in milliseconds, and a longer frame would blur even a machine's start.
_SHORTEST_HOP, _LONGEST_HOP = 0.001, 0.5
_CROP_FRAMES, _CLIPS_PER_BATCH, _LONGEST_WINDOW = 160, 16, 600.0
#: A tagged clip is trained on whole, so it gets longer frames if it would have more than this many.
_MOST_TAGGED_FRAMES = 640
_MOST_EVENT_FRAMES, _MANY_CLASSES = 20, 20
#: Classes times labelled frames. Under this, a smaller network is as good.
_LITTLE_TO_LEARN = 500_000
_CONTINUED_SHARE = 0.4
#: A second round pays where this many times more audio lacks its events than has them.
_SPARE_FOR_PSEUDO_LABELS = 3
_MODELS_OWN = {
    "sample_rate",
    "f_min",
    "f_max",
    "hop_length",
    "n_fft",
    "n_mels",
    "filters",
    "ps_size",
    "rnn_size",
    "rnn_layers",
}
#: How often training goes over the labelled audio, and once more for each class; the least and most steps.
_PASSES, _LEAST_STEPS, _MOST_STEPS = 80, 600, 7500


def choose_settings(settings: Settings) -> list[tuple[str, str, str]]:
    """Set what the user has not. Returns each setting's name, value and reason."""
    corpus = {key: settings[key] for key in CORPUS_SETTINGS}
    window = settings["window_seconds"] if "window_seconds" in settings.changed else _LONGEST_WINDOW
    survey = survey_corpus({**corpus, "window_seconds": window})
    survey.findings.raise_faults()
    training = (survey.subsets[name] for name in TRAINING_SUBSETS if name in survey.subsets)
    chooser = _Chooser(settings, [clip for subset in training for clip in subset.recordings], window)
    if settings["start_from"]:
        chooser.take_from_model()
    else:
        chooser.choose_frequencies()
        chooser.choose_frames()
        chooser.choose_network()
    chooser.choose_stage()
    chooser.choose_crops()
    chooser.choose_augmentation()
    chooser.choose_steps()
    return chooser.reasons


def _in_words(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:,.0f} minutes"
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


class _Chooser:
    def __init__(self, settings: Settings, recordings: Sequence[Clip], window: float) -> None:
        self.settings, self.given, self.reasons = (
            settings,
            set(settings.changed),
            list[tuple[str, str, str]](),
        )
        self.strong = [clip for clip in recordings if clip.events is not None]
        longest = WHOLE_CLIP_WINDOWS * window
        self.tagged = [
            clip for clip in recordings if clip.events is None and clip.tags and clip.duration <= longest
        ]
        self.tagged_seconds = float(np.quantile([clip.duration for clip in self.tagged] or [0], 0.9))
        self.labelled_seconds = sum(clip.duration for clip in [*self.strong, *self.tagged])
        self.unlabelled_seconds = sum(clip.duration for clip in recordings if clip.tags is None)
        self.classes = len({tag for clip in recordings for tag in clip.tags or ()})
        self.has_many_classes = self.classes >= _MANY_CLASSES
        self.lengths = defaultdict(list)
        for event in (event for clip in self.strong for event in clip.events or ()):
            if event.offset > event.onset:
                self.lengths[event.label].append(event.offset - event.onset)
        self.typical = median([length for lengths in self.lengths.values() for length in lengths] or [0.0])

    def choose(self, name: str, value: Any, reason: str) -> Any:
        """Returns the value in force, so that later choices follow one that the user gave."""
        if name not in self.given:
            self.settings.set(name, value)
        else:
            value, reason = self.settings[name], "As given."
        shown = [
            f"{key}: {entry}" if key and isinstance(value, dict) else str(entry)
            for key, entry in flattened(value)
        ]
        text = tag_of(value) or ", ".join(shown)
        self.reasons.append((name, text.rpartition("glmt_lobes.")[2], reason))
        return value

    def take_from_model(self) -> None:
        if clash := self.given & _MODELS_OWN:
            raise GlmtError(
                f"--start_from keeps that model's features and network, so {min(clash)} can't change"
            )
        detector, why = earlier_model(self.settings).detector, "As in the earlier model."
        self.rate = self.choose("sample_rate", detector.sample_rate, why)
        self.choose("hop_length", detector.feature_grid.hop, why)
        self.settings.set("n_mels", detector.normalizer.get_buffer("mean").shape[1])
        self.settings.set(
            "ps_size", getattr(detector.network.front_end, "output_size", self.settings["ps_size"])
        )
        self.hop = detector.grid.seconds(1)
        for name, tree in earlier_objects(self.settings).items():
            self.settings.set(name, tree)

    def choose_frequencies(self) -> None:
        labelled = [*self.strong, *self.tagged]
        native = native_rate(labelled)
        low, high, is_complete = occupied_range(labelled, native)
        if boxes := boxed_classes(labelled).values():  # Whoever drew them knew where the sounds are.
            high = max(high, min(1.15 * max(boxes), native / 2))
        found = f"The classes lie mostly from {low:,.0f} to {high:,.0f} Hz" if high else "No band stands out"
        if self.tagged or not is_complete:  # A sound that was not seen must not be ruled out.
            low, top = 0.0, max(1.2 * high, _USABLE * 16000) if high else _USABLE * 48000
        else:
            top = max(1.2 * high, min(4 * high, _USABLE * 16000))
        fitting = min([rate for rate in _RATES if _USABLE * rate >= top] + [native])
        self.rate = self.choose("sample_rate", fitting, f"{found}, in files of {native:,} Hz.")
        share, why = _USABLE, "Resamplers differ above this."
        if high > _USABLE * self.rate and low > self.rate / 4:
            share, why = 0.5, "The sounds lie near the top of what the files hold."
        self.f_max = self.choose("f_max", round(share * self.rate), why)
        bottom = round(min(low / 2, self.f_max / 4)) if low > self.f_max / 30 else 0
        self.f_min = self.choose(
            "f_min", bottom, "Below every class." if bottom else "No low band is ruled out."
        )

    def choose_frames(self) -> None:
        tagged_seconds = self.tagged_seconds
        if self.lengths:
            typical = self.typical
            short = float(np.quantile([median(lengths) for lengths in self.lengths.values()], 0.1))
            # A longer event needs longer frames to be seen whole, and more of them to be told from others.
            hop = min(max(math.sqrt(typical) / 30, typical / _MOST_EVENT_FRAMES), short / 4)
            why = f"the median event lasts {_in_words(typical)}, and a short class's {_in_words(short)}"
        else:
            hop, why = tagged_seconds / (2 * _CROP_FRAMES), "there are no events to go by"
        if hop < tagged_seconds / _MOST_TAGGED_FRAMES:
            hop, why = tagged_seconds / _MOST_TAGGED_FRAMES, "tagged clips must fit in a batch whole"
        hop = min(max(hop, _SHORTEST_HOP), max(_LONGEST_HOP, tagged_seconds / _MOST_TAGGED_FRAMES))
        samples = self.choose(
            "hop_length", max(round(hop * self.rate), 1), f"Frames of {_in_words(hop)}: {why}."
        )
        self.hop = samples / self.rate
        n_fft = self.choose(
            "n_fft", 2 ** max(round(math.log2(2.5 * samples)), 6), "About two and a half hops."
        )
        # The mel scale is level up to 1 kHz, and has 15 steps there and 14.5 for each factor of e above.
        low, high = (
            15 * hz / 1000 if hz < 1000 else 15 + 14.5 * math.log(hz / 1000)
            for hz in (self.f_min, self.f_max)
        )
        resolved = (high - low) * max(self.f_min / 14.5, 1000 / 15) / (self.rate / n_fft)
        wanted, why = (
            (64, "Enough for a small task.") if self.is_small_task else (128, "There is much to learn.")
        )
        bands = min(wanted, max(2 ** int(math.log2(1.3 * max(resolved, 1))), 16))
        self.choose("n_mels", bands, why if bands == wanted else "As many as this FFT can tell apart.")

    @property
    def is_small_task(self) -> bool:
        is_little = self.classes * self.labelled_seconds / self.hop < _LITTLE_TO_LEARN
        return is_little and not (self.tagged or self.has_many_classes)

    def choose_crops(self) -> None:
        crop, why = _CROP_FRAMES * self.hop, f"{_CROP_FRAMES} frames."
        if self.tagged and not (self.has_pseudo_labels and crop < self.tagged_seconds):
            crop, why = self.tagged_seconds, "As long as the tagged clips."
        crop = first_crop = self.choose("crop_seconds", round(crop, 3), why)
        window, why = 4 * crop, "Long recordings are scored four crops at a time."
        if self.tagged:
            whole = round(self.tagged_seconds, 3)
            if self.rounds > 1 and not self.settings["pseudo_labels_from"]:
                first_crop = self.choose("first_crop_seconds", whole, "Tags are learnt from whole clips.")
            longest = max(clip.duration for clip in self.tagged)
            window = max(crop, whole, longest / WHOLE_CLIP_WINDOWS + 0.001)
            why = "A tagged clip is scored whole."
        self.choose("window_seconds", round(min(max(window, 0.1), _LONGEST_WINDOW), 3), why)
        self.crop_frames, self.first_crop_frames = crop / self.hop, first_crop / self.hop
        share = min(7 + self.classes, 14) / 20
        self.choose(
            "event_share", share, "Each class needs crops of its own; the rest teach what is no event."
        )
        gap = min(max(self.typical / 7, self.hop), 3 * self.hop)
        self.choose("least_gap", round(gap, 4), "Events that touch are taught this far apart.")

    def choose_network(self) -> None:
        why = f"For {counted(self.classes, 'class')} in {_in_words(self.labelled_seconds)} of labelled audio."
        filters, units, layers = [24, 32, 48, 96, 128], 64, 2
        if self.has_many_classes:
            filters, units, layers = [24, 32, 48, 96, 256], 128, 1
        elif self.is_small_task:
            filters, units, layers = [16, 24, 32, 48, 64], 48, 1
        self.settings.set("ps_size", self.choose("filters", filters, why)[-1])
        self.choose("rnn_size", units, why)
        self.choose("rnn_layers", layers, why)
        if self.tagged:
            arguments = "{input_size: !ref 2 * <rnn_size>, n_classes: !ref <n_classes>, softmax_over: time}"
            pooling = parse(f"!new:glmt_lobes.InstanceAttentionPooling {arguments}", "the pooling")
            self.choose("instance_pooling", pooling, "Attention learns where in a clip its tags are.")

    def choose_stage(self) -> None:
        has_mean_teacher = str(tag_of(self.settings["brain"])).endswith("MeanTeacher")
        for name in ("consistency_weight", "self_training_weight") if has_mean_teacher else ():
            self.choose(name, 2.0, "To learn from the teacher.")
        self.rounds = self.choose_rounds(has_mean_teacher)
        self.has_pseudo_labels = self.rounds > 1 or bool(self.settings["pseudo_labels_from"])
        mix, why = {"weak": 8, "strong": 8, "unlabelled": 0}, "A missing subset's places go to labels."
        if self.has_pseudo_labels and self.has_many_classes and self.tagged:
            mix = {"weak": 12, "strong": 4, "unlabelled": 0}
        elif self.has_pseudo_labels or has_mean_teacher:
            mix = {"weak": 4, "strong": 4, "unlabelled": 8}
        if self.unlabelled_seconds and not mix["unlabelled"]:
            why = "The unlabelled audio is not used: with such a corpus it has shown no gain."
        self.uses_unlabelled = bool(self.choose("batch_mix", mix, why).get("unlabelled"))
        if self.tagged:
            self.choose("clip_weight", 1.0, "To learn from tags.")
            self.choose("gate", "soft", "Tags teach the clip scores most.")

    def choose_rounds(self, has_mean_teacher: bool) -> int:
        strong = sum(clip.duration for clip in self.strong)
        tagged = self.labelled_seconds - strong
        spare = tagged + self.unlabelled_seconds
        rounds, why = 1, "Enough of the audio has its events."
        if self.settings["pseudo_labels_from"]:
            why = "The pseudo-labels are given."
        elif has_mean_teacher:
            why = "Mean Teacher learns in one."
        elif spare > _SPARE_FOR_PSEUDO_LABELS * strong and not self.has_many_classes:
            rounds, why = 2, f"A first model labels the {_in_words(spare)} that have no events."
        elif tagged > strong:
            rounds, why = 2, f"A first model finds the events in {_in_words(tagged)} of tagged clips."
        elif self.has_many_classes and spare > strong:
            why = "Without tags, pseudo-labels would miss too many events of so many classes."
        rounds = self.choose("rounds", rounds, why)
        check_value("rounds", rounds)
        if not spare and (rounds > 1 or self.settings["pseudo_labels_from"]):
            raise GlmtError("pseudo-labels need weak or unlabelled audio, and this corpus has none")
        return rounds

    def choose_augmentation(self) -> None:
        if self.has_many_classes:
            self.choose("band_shift", 0.02, "Among many classes, some differ only in pitch.")
        else:
            for name, span in (("band_mask", 0.25), ("time_mask", 0.1)):
                self.choose(name, span, "A few classes can be told apart with a part hidden.")
        if self.tagged:
            self.choose("time_shift", True, "A whole clip would always start at the same place.")

    def choose_steps(self) -> None:
        seconds = self.labelled_seconds
        if self.uses_unlabelled:
            seconds += min(self.unlabelled_seconds / 2, 3 * seconds)
        steps = (_PASSES + self.classes) * seconds / self.hop / (_CLIPS_PER_BATCH * self.crop_frames)
        least, frames = _LEAST_STEPS, self.crop_frames
        if self.rounds > 1:  # The first round has half as many steps.
            least, frames = 2 * least, frames + self.first_crop_frames / 2
        steps = max(min(steps, _MOST_STEPS * _CROP_FRAMES / frames), least)
        why = f"Ten epochs suit {_in_words(self.labelled_seconds)} of labelled audio."
        if self.settings["start_from"]:
            steps, why = _CONTINUED_SHARE * steps, "An earlier model needs fewer steps than a fresh one."
        self.choose("steps_per_epoch", round(steps / 10), why)
