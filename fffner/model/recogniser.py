"""A whole model: a trained method, rules, or both, with its names and thresholds. Every prediction goes through it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fffner.config.relabelling import Relabelling
from fffner.config.thresholds import Threshold, Thresholds
from fffner.model.decoding import clear_of, resolve, resolve_by_type
from fffner.model.rules import RuleMatcher
from fffner.records import Record
from fffner.storage.manifest import Manifest
from fffner.text.sentences import Sentence, prediction_sentences
from fffner.text.splitting import UNTRAINED, Splitting

if TYPE_CHECKING:
    from fffner.methods.scorer import Scorer

logger = logging.getLogger(__name__)

# The longest sentence, in words, where there is no backbone to set a limit.
_WINDOW_WORDS = 256


@dataclass(frozen=True, eq=False)
class Recogniser:
    """`predict` gives final entities. To see the scores too, call `candidates` and then `decide`.

    A model of rules alone has no `method`. `annotations` are empty unless the model keeps its training text. They are
    as they were trained on; `gold` has the present names.
    """

    method: "Scorer | None"
    manifest: Manifest
    annotations: Sequence[Record] = ()
    matcher: RuleMatcher = field(default_factory=RuleMatcher)

    @property
    def labels(self) -> list[str]:
        """The types that it finds, sorted."""
        return self.manifest.found_labels

    @property
    def default_threshold(self) -> float:
        """The threshold of each type that has none stored."""
        return 0.0 if self.method is None else self.method.threshold

    @property
    def splitting(self) -> Splitting:
        return UNTRAINED if self.method is None else self.method.splitting

    def thresholds(self, threshold: Threshold = None) -> dict[str, float]:
        """The threshold of every type: the one given, else the one stored, else the method's.

        Raises:
            ConfigError: A threshold is out of range, or is for a type that the model does not find.
        """
        given = Thresholds.of(threshold).for_types(self.labels)
        return dict.fromkeys(self.labels, self.default_threshold) | self.manifest.thresholds | given

    def predict(
        self, records: Iterable[Record], *, threshold: Threshold = None, nested: bool = False
    ) -> Iterator[Record]:
        """Each record with its final entities: lazy, and in order."""
        thresholds = self.thresholds(threshold)
        scored = self.candidates(records, floor=min(thresholds.values()), nested=nested)
        return (self.decide(record, thresholds, nested=nested) for record in scored)

    def candidates(self, records: Iterable[Record], *, floor: float = 0.0, nested: bool = False) -> Iterator[Record]:
        """Each record with every span that scores `floor` or more, under the present names. They may overlap.

        The rules' matches are among them with a score of 1, and the spans that lose to a match are not.
        """
        if self.method is None or not self.manifest.learned_labels:
            scored: Iterator[Record] = (replace(record, entities=()) for record in records)
        else:
            from fffner.model.scoring import score_records

            scored = score_records(self.method, records, floor=floor)
        if not self.matcher.rules and not self.manifest.relabelled:
            return scored
        return (self._with_rules_and_names(record, nested) for record in scored)

    def decide(self, scored: Record, thresholds: Mapping[str, float] | None = None, *, nested: bool = False) -> Record:
        """A record from `candidates`, with its final entities. `thresholds` has every type; by default, the model's."""
        entities = resolve_by_type(scored.entities, thresholds or self.thresholds(), nested=nested)
        return replace(scored, entities=tuple(entities))

    def sentences(self, record: Record) -> Iterator[Sentence]:
        """The sentences as the model reads them."""
        if self.method is None:
            return prediction_sentences(record, lambda _: 1, _WINDOW_WORDS)
        return self.method.split(record)

    def gold(self) -> list[Record]:
        """The training annotations, under the present names. Raises `ModelError` if their file is damaged."""
        return list(map(Relabelling(self.manifest.relabelled).record, self.annotations))

    def with_present_names(self, records: Sequence[Record], *, oldest: bool = False) -> Sequence[Record]:
        """Annotations follow the model's renames and drops, each file from the names that its types fit best.

        Of names that fit equally, as after a swap, the newest are taken, or else the `oldest`.
        """
        former, present = self.manifest.former_names, {label: label for label in self.labels}
        # In a chain from A to B and from B to C, the name C shows that annotations have been renamed already.
        brought = {former[label] for label in former.keys() & present}
        first = {label: label for label in present.keys() - brought} | former
        namings: list[Mapping[str, str | None]] = [first, *self.manifest.earlier_labels, present]
        if not oldest:
            namings.reverse()
        used: defaultdict[str, set[str]] = defaultdict(set)
        for record in records:
            used[record.source].update(entity.label for entity in record.entities)
        everywhere = set().union(*used.values())

        def fit(names: Mapping[str, str | None], labels: set[str]) -> int:
            """A retired name is the strongest sign. A dropped type is the weakest, as any file may still have it."""
            return sum(1 if names[label] is None else 2 if label in present else 3 for label in labels & names.keys())

        def relabelling(labels: set[str]) -> Relabelling:
            best = max(namings, key=lambda names: (fit(names, labels), fit(names, everywhere)))
            names = {**former, **present, **best}
            return Relabelling({label: names[label] for label in labels if names.get(label, label) != label})

        by_source = {source: relabelling(labels) for source, labels in used.items()}
        if changed := sorted({label for found in by_source.values() for label in found.changes}):
            logger.info("The model has renamed or dropped %s, and the annotations follow it.", ", ".join(changed))
        return [by_source[record.source].record(record) for record in records]

    def _with_rules_and_names(self, scored: Record, nested: bool) -> Record:
        matches = self.matcher.find(scored, nested=nested)
        spans = list(clear_of(matches, scored.entities, nested=nested))
        relabelling = Relabelling(self.manifest.relabelled)
        if None in relabelling.changes.values():
            # What loses to a span of a dropped type stays lost, so that a drop changes no other type's entities.
            dropped = [span for span in resolve(spans, 0, nested=nested) if relabelling.name(span.label) is None]
            spans = list(clear_of(dropped, spans, nested=nested))
        return replace(scored, entities=(*matches, *(relabelling.entities(spans) if relabelling else spans)))
