"""The ten data sets of the few-shot NER benchmark of Huang et al. (2021)."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

_BENCHMARK_CODE = "https://github.com/few-shot-NER-benchmark/BaselineCode"


@dataclass(frozen=True, slots=True)
class BenchmarkSet:
    """A benchmark set. `obtain` says how to get one that fffner cannot download, and is None for the others."""

    title: str
    credit: str
    obtain: str | None = None


BENCHMARKS: Mapping[str, BenchmarkSet] = MappingProxyType(
    {
        "conll2003": BenchmarkSet(
            "CoNLL-2003", "Tjong Kim Sang and De Meulder (2003). The text is Reuters' and needs its data-use agreement."
        ),
        "ontonotes": BenchmarkSet(
            "OntoNotes 5.0",
            "Weischedel et al. (2013). Licensed by the Linguistic Data Consortium.",
            "License it from the Linguistic Data Consortium (catalogue number LDC2013T19).",
        ),
        "wikigold": BenchmarkSet("WikiGold", "Balasuriya et al. (2009). CC BY 4.0."),
        "wnut17": BenchmarkSet("WNUT17", "Derczynski et al. (2017). CC BY 4.0."),
        "mit_movie": BenchmarkSet(
            "MIT Movie", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."
        ),
        "mit_restaurant": BenchmarkSet(
            "MIT Restaurant", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."
        ),
        "snips": BenchmarkSet("SNIPS", "Coucke et al. (2018). CC0; the authors ask for a citation."),
        "atis": BenchmarkSet(
            "ATIS", "Hemphill et al. (1990), in the split of Hakkani-Tür et al. (2016). No terms stated."
        ),
        "multiwoz": BenchmarkSet(
            "MultiWOZ",
            "Budzianowski et al. (2018), converted to entities by Huang et al. (2021).",
            f"Get the benchmark's conversion from the download that the README of {_BENCHMARK_CODE} links.",
        ),
        "i2b2": BenchmarkSet(
            "I2B2 2014",
            "Stubbs and Uzuner (2015). Needs a data-use agreement.",
            "Request the 2014 de-identification set from the n2c2 data portal of Harvard Medical School.",
        ),
    }
)
