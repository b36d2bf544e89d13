"""The ten data sets of the few-shot NER benchmark of Huang et al. (2021)."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType


@dataclass(frozen=True, slots=True)
class Benchmark:
    """A benchmark set. `obtain` says how to get one that fffner cannot download, and is None for the public ones."""

    title: str
    credit: str
    obtain: str | None = None


BENCHMARKS: Mapping[str, Benchmark] = MappingProxyType(
    {
        "conll2003": Benchmark(
            "CoNLL-2003", "Tjong Kim Sang and De Meulder (2003). The text is Reuters' and needs its data-use agreement."
        ),
        "ontonotes": Benchmark(
            "OntoNotes 5.0",
            "Weischedel et al. (2013). Licensed by the Linguistic Data Consortium.",
            "License it from the Linguistic Data Consortium (catalogue number LDC2013T19).",
        ),
        "wikigold": Benchmark("WikiGold", "Balasuriya et al. (2009). CC BY 4.0."),
        "wnut17": Benchmark("WNUT17", "Derczynski et al. (2017). CC BY 4.0."),
        "mit_movie": Benchmark("MIT Movie", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."),
        "mit_restaurant": Benchmark(
            "MIT Restaurant", "Liu et al. (2013), MIT Spoken Language Systems group. No terms stated."
        ),
        "snips": Benchmark("SNIPS", "Coucke et al. (2018). CC0; the authors ask for a citation."),
        "atis": Benchmark(
            "ATIS", "Hemphill et al. (1990), in the split of Hakkani-Tür et al. (2016). No terms stated."
        ),
        "multiwoz": Benchmark(
            "MultiWOZ",
            "Budzianowski et al. (2018), converted to entities by Huang et al. (2021).",
            "The benchmark's conversion is not on GitHub: ask its authors, Huang et al. (2021), "
            "or convert the slot spans of MultiWOZ yourself.",
        ),
        "i2b2": Benchmark(
            "I2B2 2014",
            "Stubbs and Uzuner (2015). Needs a data-use agreement.",
            "Request the 2014 de-identification set from the n2c2 data portal of Harvard Medical School.",
        ),
    }
)
