"""Write a model as one ONNX graph, from waveforms to frame and clip scores."""

from collections.abc import Sequence
from pathlib import Path

from glmt_lobes.cli import Parser
from glmt_lobes.cli.detect.destinations import check_destination
from glmt_lobes.core.errors import GlmtError


def main(arguments: Sequence[str]) -> None:
    parser = Parser("export", __doc__)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model folder, or the run that holds one")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: MODEL/model.onnx")
    parser.add_argument(
        "--test_clip",
        nargs="?",
        const="",
        metavar="AUDIO",
        help="also write FILE.test.wav and .json, to check a port with: AUDIO's start, or made-up sounds",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a file that exists")
    parser.add_argument("--trust_code", action="store_true", help="let the model folder run its own classes")
    options = parser.parse_args(arguments)
    path = options.output or options.model / "model.onnx"
    test_files = [
        path.with_suffix(f".test.{kind}") for kind in ("wav", "json") if options.test_clip is not None
    ]
    for output in (path, *test_files):
        check_destination(output, options.overwrite)
    if path.exists() and not path.is_file():
        raise GlmtError(f"{path} is not a regular file")

    try:
        from glmt_lobes.inference.onnx_export import export_onnx
    except ModuleNotFoundError as error:
        raise GlmtError(f"export needs {error.name}: pip install '.[onnx]'") from None
    from glmt_lobes.inference.model_folder import load_model

    export_onnx(load_model(options.model, options.trust_code), path.resolve())
    print(path)
    if test_files:
        from glmt_lobes.inference.onnx_runtime import load_onnx
        from glmt_lobes.inference.porting import write_test_clip

        count = write_test_clip(
            *load_onnx(path), Path(options.test_clip) if options.test_clip else None, test_files
        )
        print(f"{test_files[0]}\n{test_files[1]} (events: {count})")
