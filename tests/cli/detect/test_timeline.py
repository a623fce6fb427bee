from pathlib import Path

import numpy as np
import pytest

from glmt_lobes.cli.detect.timeline import Timeline
from glmt_lobes.core.types import Event
from tests.inference.tiny import sounds


def listened(samples):
    timeline, blocks = Timeline(16000, Path("a.png")), np.array_split(samples, 7)
    np.testing.assert_array_equal(np.concatenate(list(timeline.listen(blocks))), samples)
    return timeline


def test_bars_and_spectrogram_share_the_time_axis_after_shrinking():
    figure = listened(sounds(80, ("Beep", 61.0, 61.2))).figure("a", ["Beep"], [Event("Beep", 61.0, 61.2)])
    bars, spectrogram = figure.axes
    assert bars.collections[0].get_paths()[0].get_extents().intervalx == pytest.approx([61.0, 61.2])
    image = spectrogram.images[0]
    band, column = np.unravel_index(image.get_array().argmax(), image.get_shape())
    assert image.get_shape()[1] <= 2048
    assert 61.0 <= (column + 0.5) / image.get_shape()[1] * image.get_extent()[1] <= 61.2
    ticks = {label.get_text(): label.get_position()[1] for label in spectrogram.get_yticklabels()}
    assert ticks["2"] < band / 128 < ticks["5"]
