import shutil

from glmt_lobes import cli
from glmt_lobes.data.formats.labels import read_labels
from tests.recipe.runs import read_json


def test_the_demo_learns_and_detect_gives_the_events_that_each_run_scored(tmp_path, capsys):
    assert cli.main(["demo", "--output_folder", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("GL-ps", "GL-MT-ema", "Baseline", "Fitted", "event_label", "toys")
    )
    for stage in ("gl", "mt", "baseline", "fit"):
        results = read_json(tmp_path / stage / "results.json")
        assert results["eval"]["event_f1"] > 0.5
        scored = read_labels(tmp_path / stage / "predictions" / "eval.tsv").events
        model = shutil.move(tmp_path / stage / "model", tmp_path / f"moved {stage}")
        shutil.rmtree(tmp_path / stage)
        output = tmp_path / f"{stage}.tsv"
        assert (
            cli.main(
                ["detect", str(model), str(tmp_path / "toy_corpus/audio/eval/public"), "-o", str(output)]
            )
            == 0
        )
        detected = {
            name.rpartition("/")[2]: events for name, events in read_labels(output).events.items() if events
        }
        assert detected == {name: events for name, events in scored.items() if events}
