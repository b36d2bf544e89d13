import re
from dataclasses import replace
from statistics import fmean

import pytest

from fffner.datasets.paper import PRESETS, published
from fffner.errors import ConfigError
from fffner.pipeline.result_stages import report
from fffner.reporting.grid import lay_out
from fffner.reporting.runs import Identity, load


def run_of(make_run, cell, fold=0, **options):
    fields = {name: getattr(cell, name) for name in ("dataset", "backbone", "shots", "variant")}
    return make_run(cell.method, fold, **fields, **options)


def test_presets_are_full_grids_of_the_papers_size():
    sizes = {"table1": 30, "table2": 70, "table3": 10, "table4": 4, "table8": 50, "figure2": 10, "figure3": 12}
    assert {name: len(set(preset.cells)) for name, preset in PRESETS.items()} == sizes
    for preset in PRESETS.values():
        rows, columns = (dict.fromkeys(getattr(cell, axis) for cell in preset.cells) for axis in ("row", "column"))
        assert [(cell.row, cell.column) for cell in preset.cells] == [(row, col) for row in rows for col in columns]


def test_cells_that_share_a_path_are_equal():
    seen = {}
    for cell in (cell for preset in PRESETS.values() for cell in preset.cells):
        assert seen.setdefault(Identity.of(cell), cell) == cell
        assert bool(cell.variant) == bool(cell.settings)
        assert re.fullmatch("[a-z0-9-]*", cell.variant)
    assert PRESETS["table3"].cells[2] in set(PRESETS["table1"].cells) & set(PRESETS["figure3"].cells)


def test_appendix_c_learning_rates():
    cells = [cell for preset in PRESETS.values() for cell in preset.cells if "train" in cell.settings]
    assert {(cell.method, cell.dataset, cell.shots, cell.settings["train"]["learning_rate"]) for cell in cells} == {
        ("fff", "ontonotes", 5, 1e-5),
        ("fff", "conll2003", 100, 1e-5),
        ("fff", "conll2003", "full", 2e-6),
    }


def test_every_table_cell_has_a_figure_and_the_plots_have_only_the_printed_ones():
    figures = {name: [published(*Identity.of(cell)) for cell in preset.cells] for name, preset in PRESETS.items()}
    assert all(all(cells) for name, cells in figures.items() if name.startswith("table"))
    assert [figure.f1 for figure in figures["figure2"] if figure] == ["67.90", "51.99"]
    assert [figure.f1 for figure in figures["figure3"] if figure] == ["67.90", "92.06", "52.92"]


def test_table_1s_figures_agree_with_its_printed_averages():
    *rows, averages = lay_out("table1", []).rows.values()
    for column, average in enumerate(averages):
        assert fmean(row[column].paper.value for row in rows) == pytest.approx(average.paper.value, abs=0.051)


def test_table_1_averages_only_complete_columns(make_run):
    cells = [cell for cell in PRESETS["table1"].cells if cell.method == "fff" or cell.dataset == "atis"]
    runs = [run_of(make_run, cell, f1=70 if cell.dataset == "atis" else 60) for cell in cells]
    grid = lay_out("table1", [system for dataset in load(runs) for system in dataset.systems])
    assert [entry.score for entry in grid.rows["Average"]] == ["not run", "not run", "61.00"]


def test_only_a_significant_lead_wins(make_run):
    scores = [(50, 53, 51), (60, 58, 61), (66, 68, 68), (59, 62, 60)]
    cells = zip(PRESETS["table4"].cells, scores, strict=True)
    runs = [run_of(make_run, cell, fold, f1=f1) for cell, f1s in cells for fold, f1 in enumerate(f1s)]
    rows = lay_out("table4", load(runs)[0].systems).rows
    assert [[entry.wins for entry in row] for row in rows.values()] == [[False, False], [True, False]]
    assert rows["Tagger"][0].p < 0.05 < rows["Tagger"][1].p


@pytest.mark.parametrize("name", PRESETS)
def test_a_partial_preset_on_another_backbone_is_drawn(make_run, tmp_path, name):
    first, second = PRESETS[name].cells[:2]
    runs = [run_of(make_run, first, f1=12.5, real_backbone="tiny"), replace(run_of(make_run, second), error="No.")]
    report(runs, tmp_path / "out", preset=name)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    table = page[page.index('<section id="preset">') :].partition("</section>")[0]
    assert all(text in table for text in (">12.50<", ">on tiny<", ">failed<", ">paper "))
    assert table.count(">not run<") == len(PRESETS[name].cells) - 2 + 3 * (name == "table1")
    assert ("<svg" in table) == name.startswith("figure")
    assert "12.50 on tiny" in (tmp_path / "out/summary.md").read_text("utf-8")


def test_an_unknown_preset_lists_the_known_ones(tmp_path):
    with pytest.raises(ConfigError, match="table1, table2"):
        report([], tmp_path, preset="table5")
