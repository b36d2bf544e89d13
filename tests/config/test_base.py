from fffner.config.base import given_keys, merge


def test_a_null_is_no_given_setting_but_zero_and_false_are():
    values = {"recipe": "fast", "propose": None, "sample": {"alpha": None}, "model": {"weight": 0, "viterbi": False}}
    assert given_keys(values) == ["model.weight", "model.viterbi"]


def test_merging_goes_section_by_section_and_a_null_changes_nothing():
    recipe = {"propose": {"candidates": "all"}, "sample": {"epochs": 30, "batch_size": 32}}
    merged = merge(recipe, {"propose": {"candidates": None}, "sample": {"epochs": 2}})
    assert merged == {"propose": {"candidates": "all"}, "sample": {"epochs": 2, "batch_size": 32}}
