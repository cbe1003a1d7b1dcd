import pytest

from tests.kernel.three_ways import PER_LOOP, compare


@pytest.mark.parametrize("first", range(0, 6 * PER_LOOP, PER_LOOP))
def test_a_random_program_means_the_same_on_ordinary_objects_plain_and_compiled(first):
    for agree, kind, found in compare(first):
        assert agree, found
        assert kind.startswith("compiled"), found
