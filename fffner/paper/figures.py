"""The test F1 figures printed in Wang, Zhao, Wang and Shang's FFF-NER paper: means and deviations over ten folds."""

from typing import NamedTuple

from fffner.paper.presets import ShotCount


class Published(NamedTuple):
    """`f1` is kept as printed, and is "N/A" where the paper found a system too far behind to report."""

    f1: str
    deviation: str | None = None

    @property
    def value(self) -> float | None:
        return None if self.f1 == "N/A" else float(self.f1)

    def __str__(self) -> str:
        return self.f1 if self.deviation is None else f"{self.f1} ± {self.deviation}"


_TABLE_1 = """
                                     wikigold    snips       atis        multiwoz    i2b2
tagger           roberta-base        47.0        79.2        90.8        12.3        36.0
prototype        roberta-base        51.1        75.0        84.2        21.9        32.0
fff              bert-base-uncased   61.42±8.82  83.43±1.44  92.75±0.99  47.56±8.46  49.37±5.08
"""
_TABLE_2 = """
                                     conll2003   ontonotes   wnut17      mit_movie   mit_restaurant
tagger           roberta-base        53.5        57.7        25.7        51.3        48.7
tagger           bert-base-uncased   52.92±4.55  56.66±0.85  21.53±4.81  47.29±1.32  45.64±2.30
tagger           bert-base-cased     51.04±3.94  60.71±1.11  20.18±5.43  44.98±1.48  39.07±2.73
tagger           bert-large-uncased  53.50±4.40  59.65±1.87  28.03±5.08  52.84±2.00  47.33±1.91
tagger           bert-large-cased    52.23±3.90  64.03±1.28  26.76±4.30  48.31±2.93  43.08±1.98
prototype        roberta-base        58.4        53.3        29.5        38.0        44.1
template         bart-large          61.46±6.46  N/A         11.20±1.09  41.80±1.36  N/A
structshot       bert-large-cased    50.55±7.75  69.80±1.19  27.32±3.01  56.58±2.01  45.62±3.39
entlm            bert-base-cased     61.67±2.72  67.97±1.24  23.70±4.03  43.95±0.79  51.29±2.12
entlm            bert-large-cased    59.44±2.85  68.92±1.58  17.82±3.06  45.31±6.09  53.13±1.56
spanner          bert-base-uncased   58.95±4.15  67.89±1.33  22.18±4.63  55.79±1.22  52.08±2.46
spanner          bert-large-uncased  57.93±3.99  68.40±1.39  20.72±6.58  57.81±2.29  50.10±1.06
fff              bert-base-uncased   67.90±3.95  66.40±1.62  30.48±3.69  60.32±1.12  51.99±2.33
fff              bert-large-uncased  69.23±3.90  69.43±1.30  34.96±5.07  61.31±2.12  55.01±2.71
"""
_TABLE_3 = """
                                     conll2003   mit_restaurant
fff-not-mask     bert-base-uncased   64.08±3.62  52.71±3.47
fff-no-brackets  bert-base-uncased   60.18±3.42  42.73±4.21
fff-together     bert-base-uncased   53.20±7.96  33.79±6.87
"""
_TABLE_4 = """
                                     conll2003
tagger           bart-base           59.66±2.92
fff              bart-base           59.65±2.61
"""
_TABLE_8 = """
                                     conll2003   ontonotes   wnut17      mit_movie   mit_restaurant
genre            bart-base           58.86±1.78  56.12±0.87  26.98±1.64  52.45±2.01  43.34±1.41
genre            bart-large          71.00±2.67  64.40±2.88  41.48±1.58  53.25±1.99  51.00±1.52
tanl             bart-base           59.05±1.65  62.13±0.97  34.24±3.13  55.61±1.42  56.76±2.47
tanl             bart-large          60.32±2.47  63.17±1.26  36.98±1.37  58.23±1.37  59.84±2.27
tanl             t5-base             62.33±2.76  69.27±1.40  33.80±2.91  56.46±1.49  58.85±1.33
"""
# The last row of Table 1, by method.
TABLE_1_AVERAGES = {"tagger": Published("50.2"), "prototype": Published("48.8"), "fff": Published("61.15")}


def _parse(*tables: str) -> dict[tuple[str, str, str, ShotCount], Published]:
    figures: dict[tuple[str, str, str, ShotCount], Published] = {}
    for table in tables:
        datasets, *rows = (line.split() for line in table.strip().splitlines())
        for method, backbone, *cells in rows:
            for dataset, cell in zip(datasets, cells, strict=True):
                figures[dataset, method, backbone, 5] = Published(*cell.split("±"))
    return figures


# A figure that several tables repeat is listed once. The one for full supervision is in section 5.8.
_FIGURES = _parse(_TABLE_1, _TABLE_2, _TABLE_3, _TABLE_4, _TABLE_8)
_FIGURES["conll2003", "fff", "bert-base-uncased", "full"] = Published("92.06")


def published(dataset: str, method: str, backbone: str, shots: ShotCount, variant: str) -> Published | None:
    """The paper's figure for a system, if it has one. Of the α sweep it has only α = 3."""
    if variant.startswith("alpha-") and variant != "alpha-3":
        return None
    return _FIGURES.get((dataset, method, backbone.partition("@")[0].rpartition("/")[2], shots))
