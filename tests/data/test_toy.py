import numpy as np
import soundfile

from glmt_lobes.data.checks import classes_of
from glmt_lobes.data.toy import SOUNDS, make_toy_corpus
from tests.data.corpora import prepare

BANDS = {"Hum": (80, 600), "Siren": (700, 1500), "Beep": (2100, 2900), "Hiss": (4000, 7500)}


def test_a_tenth_has_every_class_in_every_labelled_subset(tmp_path):
    make_toy_corpus(tmp_path, scale=0.1)
    corpus = prepare(tmp_path)
    labelled = [corpus.strong, corpus.weak, *corpus.test_sets.values()]
    assert [len(clips) for clips in [corpus.unlabelled, *labelled]] == [16, 12, 8, 4, 4]
    assert all(classes_of(clips) == set(SOUNDS) for clips in labelled)
    assert any(clip.events == () for clip in corpus.strong)


def test_each_sound_lies_where_its_label_says(tmp_path):
    make_toy_corpus(tmp_path, scale=0.1)
    for clip in prepare(tmp_path).strong:
        samples, rate = soundfile.read(clip.audio)
        hertz = np.fft.rfftfreq(len(samples), 1 / rate)
        for event in clip.events:
            low, high = BANDS[event.label]
            power = np.fft.irfft(np.fft.rfft(samples) * ((low < hertz) & (hertz < high))) ** 2
            inside = np.zeros(len(samples), bool)
            inside[round(event.onset * rate) : round(event.offset * rate)] = True
            assert power[inside].mean() > 4 * power[~inside].mean()
            assert 0.399 < event.offset - event.onset < 2.001


def test_the_seed_alone_decides_the_corpus(tmp_path):
    prints = []
    for index, seed in enumerate([0, 0, 1]):
        make_toy_corpus(tmp_path / str(index), scale=0.01, seed=seed)
        prints.append(prepare(tmp_path / str(index)).fingerprint)
    assert prints[0] == prints[1] != prints[2]
