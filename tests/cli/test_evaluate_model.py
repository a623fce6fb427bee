import json

import numpy as np
import soundfile

import glmt_lobes
from glmt_lobes import cli
from glmt_lobes.decoding.settings import build_settings
from glmt_lobes.decoding.store import write_decoding
from tests.inference.tiny import LABELS, save_untrained


def test_a_model_is_scored_on_the_clips_that_have_audio(tmp_path, capsys):
    model, audio = tmp_path / "model", tmp_path / "audio"
    save_untrained(model)
    write_decoding(model, build_settings({"gate": "none", "threshold": 0.3}, LABELS, []))
    detector = glmt_lobes.SoundEventDetector.from_hparams(model)
    (audio / "inner").mkdir(parents=True)
    rows = ["filename\tonset\toffset\tevent_label", "gone.wav\t0\t1\tbell", "broken.wav\t0\t1\tbell"]
    for name, seconds in (("short", 2), ("long", 9), ("unlisted", 1)):
        path = audio / "inner" / f"{name}.flac"
        soundfile.write(path, np.random.default_rng(seconds).normal(0, 0.1, seconds * 22050), 22050)
        if name != "unlisted":
            rows += [
                f"{name}.wav\t{e.onset}\t{e.offset}\t{e.label.lower()}" for e in detector.detect_file(path)
            ]
    (audio / "broken.wav").write_text("not sound")
    (tmp_path / "truth.tsv").write_text("\n".join(rows))

    arguments = ["evaluate", "--reference", str(tmp_path / "truth.tsv"), "--model", str(model), "--json"]
    assert cli.main([*arguments, "--audio", str(audio)]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["event_f1"], figures["segment_f1"], figures["coverage"]) == (1, 1, "2 of 4 clips")
    assert figures["psds2"] > 0.9 and "2 clip(s), such as 'gone.wav'" in " ".join(figures["notes"])

    assert cli.main([*arguments, "--audio", str(model)]) == 1
    assert "no readable audio for any clip" in capsys.readouterr().err
