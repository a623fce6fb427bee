"""`glmt fit`'s rounds: each is a run of its own, and learns from the pseudo-labels of the one before."""

from copy import deepcopy

from glmt_lobes.core.errors import GlmtError
from glmt_lobes.recipe.settings import Settings
from glmt_lobes.runs.record import RECORD, ROUNDS


def in_rounds(last: Settings) -> list[Settings]:
    """The last round keeps the output folder. The others lie inside it, and get half its steps."""
    rounds, teacher, folder = [], last["pseudo_labels_from"], last.output_folder
    if last["rounds"] > 1 and (folder / RECORD).exists() and not (folder / ROUNDS).exists():
        raise GlmtError(
            f"{folder} holds another run, without its earlier rounds; choose another --output_folder"
        )
    for number in range(1, last["rounds"]):
        rounds.append(settings := deepcopy(last))
        settings.set("output_folder", str(folder / ROUNDS / str(number)))
        settings.set("system", f"{last['system']}, round {number}")
        settings.set("rounds", number)
        settings.set("steps_per_epoch", max(last["steps_per_epoch"] // 2, 1))
        # Tuned decoding would carry the validation set into the next round's labels.
        settings.set("tune_decoding", False)
        settings.set("max_false_alarms", None)
        settings.set("pseudo_labels_from", teacher)
        if not teacher:
            size = sum(last["batch_mix"].values())
            settings.set("batch_mix", {"weak": size // 2, "strong": size - size // 2, "unlabelled": 0})
            settings.set("crop_seconds", last["first_crop_seconds"])
        teacher = str(settings.output_folder)
    last.set("pseudo_labels_from", teacher)
    return [*rounds, last]
