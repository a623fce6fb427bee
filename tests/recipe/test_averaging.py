import shutil

import numpy as np
import pytest
import torch

from glmt_lobes import cli
from glmt_lobes.data.audio import stream_audio
from glmt_lobes.inference.model_folder import load_model
from glmt_lobes.runs.results import Run
from tests.recipe.runs import train


@pytest.fixture(scope="module")
def runs(toy_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    assert train("mt", toy_corpus, folder / "1") == 0
    assert (
        train("mt", toy_corpus, folder / "2", "--seed=2", "--rnn=gru", "--outside_data=A bank; A bank") == 0
    )
    assert train("baseline", toy_corpus, folder / "baseline") == 0
    assert train("mt", toy_corpus, folder.parent / "less audio", "--subsets={weak: null}") == 0
    return folder


def average(*folders, output):
    return cli.main(["average", *map(str, folders), f"--output_folder={output}"])


def test_model_and_saved_scores_are_the_members_mean_and_need_no_member(runs, tmp_path):
    members = [shutil.copytree(runs / name, tmp_path / name) for name in "12"]
    assert average(*members, output=tmp_path / "both") == 0
    for member in members:
        shutil.rmtree(member)
    run = Run(tmp_path / "both")
    samples = torch.from_numpy(np.concatenate(list(stream_audio(run.clips("eval")[0].audio, 16000))))[None]
    with torch.no_grad():
        one, two, both = (load_model(f).detector(samples) for f in (runs / "1", runs / "2", run.folder))
    saved = run.scores("Average", "eval")[0]
    for part, scored in enumerate([saved.frames, saved.clip]):
        torch.testing.assert_close(both[part], (one[part] + two[part]) / 2)
        np.testing.assert_allclose(scored, both[part][0], atol=1e-3)
    assert run.results["outside_data"] == "A bank" and run.results["tuning"]
    assert "A bank" in (run.folder / "model" / "README.md").read_text()


def test_an_average_is_compared_and_exported_like_any_run(runs, toy_corpus, tmp_path, capsys):
    assert average(runs / "1", runs / "2", output=tmp_path / "both") == 0
    assert cli.main(["compare", str(tmp_path / "both"), str(runs), f"--output_folder={tmp_path / 'c'}"]) == 0
    assert "Average (toy without step 1 mt, seeds 1+2; outside data)" in capsys.readouterr().out
    assert cli.main(["export", str(tmp_path / "both")]) == 0
    assert train("mt", toy_corpus, tmp_path / "next", f"--pretrained_front_end={tmp_path / 'both'}") == 1
    assert "is an average" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["1", "1"], "two or more different runs"),
        (["1", "baseline"], "different frame rates"),
        (["1", "../less audio"], "different feature statistics"),
        (["1", "absent"], "results.json is missing"),
    ],
)
def test_runs_that_cannot_be_averaged_are_refused(runs, tmp_path, capsys, members, message):
    assert average(*(runs / name for name in members), output=tmp_path / "both") == 1
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_folder_in_use_is_left_alone(runs, capsys):
    assert average(runs / "1", runs / "2", output=runs / "baseline") == 1
    assert "is not empty" in capsys.readouterr().err
