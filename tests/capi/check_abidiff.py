"""capi/abi/check.py lets structs grow, and catches every other change."""

import copy
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

ABI = Path(__file__).resolve().parents[2] / "capi/abi"
BASELINE = ABI / "0.1.0.xml"
sys.path.insert(0, str(ABI))

import check  # noqa: E402


def find(corpus, name):
    return corpus.find(f".//class-decl[@name='{name}']")


def append_field(corpus, name="kimi_model_options"):
    struct = find(corpus, name)
    struct.append(copy.deepcopy(find(corpus, "kimi_model_counters")[1]))
    struct[-1].set("layout-offset-in-bits", struct.get("size-in-bits"))
    struct.set("size-in-bits", str(int(struct.get("size-in-bits")) + 64))


def grow_an_element_of_arrays(corpus):
    append_field(corpus, "kimi_token_logprob")


def swap_fields(corpus):
    struct = find(corpus, "kimi_model_options")
    struct[1][0], struct[2][0] = struct[2][0], struct[1][0]


def make_a_count_a_double(corpus):
    fields = {field.get("name"): field for (field,) in find(corpus, "kimi_model_options")}
    fields["threads"].set("type-id", fields["yarn_factor"].get("type-id"))


def remove_a_field(corpus):
    del find(corpus, "kimi_model_counters")[2]


def remove_a_parameter(corpus):
    del corpus.find(".//function-decl[@name='kimi_session_rewind']")[1]


def rename_a_function(corpus):
    for element in corpus.iter():
        for key, value in element.attrib.items():
            element.set(key, value.replace("kimi_session_rewind", "kimi_session_truncate"))


class AbidiffTest(unittest.TestCase):
    def setUp(self):
        self.grown = ElementTree.parse(BASELINE).getroot()
        append_field(self.grown)

    def test_a_struct_may_grow(self):
        self.assertEqual(check.differences(BASELINE, self.grown), "")

    def test_growth_hides_no_other_change(self):
        for change in (
            grow_an_element_of_arrays,
            swap_fields,
            make_a_count_a_double,
            remove_a_field,
            remove_a_parameter,
            rename_a_function,
        ):
            with self.subTest(change.__name__):
                change(corpus := copy.deepcopy(self.grown))
                self.assertRegex(check.differences(BASELINE, corpus), "1 Removed|[1-9] Changed")


if __name__ == "__main__":
    unittest.main()
