"""The fuzz targets on their own seeds, spoilt in a few places. `make fuzz` goes much further."""

import random

import pytest

from tests.fuzz.targets import SEEDS, spoilt


@pytest.mark.parametrize("target", SEEDS)
def test_any_input_is_read_or_refused_with_its_cause(target, tmp_path):
    dice = random.Random(1)
    for text in (*SEEDS[target], *(spoilt(dice.choice(SEEDS[target]), dice) for _ in range(200))):
        try:
            target(text.encode(), tmp_path / "input")
        except Exception as error:
            error.add_note(f"the input was {text!r}")
            raise
