import numpy as np
from numpy.testing import assert_array_equal

from pca_tasks.core.sample import Sample
from pca_tasks.store.packing import pack, unpack
from pca_tasks.store.summaries import Summaries


def test_any_key_and_layout_comes_back():
    odd = np.arange(6, dtype=np.int8).reshape(2, 3).T[:, :1]
    sample = Sample(np.arange(3.0), {"class": odd, "dtype": np.ones(3)}, np.inf)
    back = unpack(pack({"keys": sample, None: [np.float32(0.5), "text", None]}))
    assert (back[None], back["keys"].cut) == ([0.5, "text", None], np.inf)
    for name, values in sample.columns.items():
        assert_array_equal(back["keys"].columns[name], values, strict=True)


def test_damage_anywhere_is_noticed():
    content = pack([np.arange(4.0)])
    for at in range(len(content)):
        assert unpack(content[:at]) is None
        assert unpack(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]) is None


def test_a_file_cannot_choose_a_class_outside_the_mathematics():
    content = pack(Summaries("somewhere"))
    assert unpack(content) is None
    assert unpack(content, extra=[Summaries]) == Summaries("somewhere")
