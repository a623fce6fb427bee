"""Score any system's predictions, or a model, with sed_eval and psds_eval.

glmt evaluate --reference R --predictions P [--durations D --operating_points DIR]
glmt evaluate --reference R --scores DIR [--predictions P]
glmt evaluate --reference R --model M --audio DIR
"""

import json
from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser, add_reading_options, given, seconds

_ONLY_WITH = {
    "predictions": ("durations", "operating_points", "skip_unlisted"),
    "model": ("audio", "device", "trust_code", "sensitivity", "channel"),
}


def main(arguments: Sequence[str]) -> None:
    parser = Parser("evaluate", __doc__)
    add = parser.add_argument
    add(
        "--reference",
        type=Path,
        required=True,
        metavar="PATH",
        help="the true events or tags: a file, or a folder",
    )
    system = parser.add_mutually_exclusive_group()
    system.add_argument(
        "--predictions", type=Path, metavar="PATH", help="a system's events or tags, likewise"
    )
    system.add_argument("--model", type=Path, metavar="DIR", help="a model folder, its run, or an .onnx file")
    add("--durations", type=Path, metavar="FILE", help="filename and duration of each clip that has audio")
    add("--operating_points", type=Path, metavar="DIR", help="for PSDS: predictions at each threshold")
    add("--scores", type=Path, metavar="DIR", help="a system's scores, as sed_scores_eval reads them")
    add("--skip_unlisted", action="store_true", help="leave out predictions for clips outside the reference")
    add("--audio", type=Path, metavar="DIR", help="the reference's clips, for the model")
    add("--sensitivity", type=float, metavar="S", help="the model's, as for glmt detect (default: 0.5)")
    add("--collar", type=seconds, default=0.2, metavar="S", help="event F1's, in seconds (default: 0.2)")
    add_reading_options(parser)
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--trust_code", action="store_true", help="let the model's YAML run any code")
    add("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    if not (options.predictions or options.model or options.scores):
        parser.error("one of --predictions, --scores and --model is required")
    options.predictions = options.predictions or (None if options.model else options.scores)
    for form, names in _ONLY_WITH.items():
        for name in names:
            if getattr(options, name) and getattr(options, form) is None:
                parser.error(f"--{name} goes with --{form}")
    if options.model is not None and options.audio is None:
        parser.error("--model needs --audio")

    from glmt_lobes.api.scoring import evaluate  # The scorers take a second to import, which --help does not.

    chosen = given(options)
    del chosen["json"]
    figures = evaluate(**chosen)
    print(json.dumps(figures, indent=2) if options.json else figures)
