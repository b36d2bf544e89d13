"""What a reader must know before quoting a report's figures."""

from collections.abc import Sequence

from fffner.reporting.runs import DatasetResults


def notices(datasets: Sequence[DatasetResults]) -> list[str]:
    systems = [system for dataset in datasets for system in dataset.systems]
    runs = [run for system in systems for run in system.runs]
    beside_paper = [run for system in systems if system.paper for run in system.runs]
    lines = [
        f"{dataset.title} is model-labelled. Scores on it show that the pipeline works; "
        "they are no evidence of accuracy."
        for dataset in datasets
        if dataset.info and dataset.info.model_labelled
    ]
    if any(run.scoring.sample == "rotating" for run in runs):
        lines.append(
            "With the rotating sample, each fold scores a different part of the split. The mean estimates the mean "
            "on the whole split, and the deviation includes sampling noise."
        )
    if any(run.scoring.split != "test" for run in beside_paper):
        lines.append("Some runs were scored on the dev split. The paper's figures are for the test split.")
    if any(not run.fold.official and run.files.shots != "full" for run in beside_paper):
        lines.append("Folds that are not official were drawn by fffner, so they hold other sentences than the paper's.")
    return lines
