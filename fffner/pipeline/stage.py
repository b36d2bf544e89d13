"""What the declaration of a stage says, and how it becomes a job for one run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from string import Formatter
from typing import Any

from fffner.pipeline.job import Job
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run


@dataclass(frozen=True, eq=False)
class Stage:
    """Paths and parameter keys may name a run's axes, as in "folds/{dataset}/{shots}-{fold}".

    Attributes:
        function: "module:function". It is imported only when it runs, as torch takes seconds.
        output: Its path in the work folder. The stage runs once for each combination of the axes that it names.
        inputs: The stages whose outputs the function takes, by the names of its arguments.
        after: Stages that must have succeeded, though their outputs are not read.
        params: The keys of params.yaml that it reads. `arguments` sees no others.
        arguments: The function's other arguments.
        reads: The user's files that the function reads, given those arguments.
        digest: A file in the output that holds the hashes of all the others.
        runs_model: Whether the stage gains from a GPU.
    """

    name: str
    function: str
    output: str
    inputs: Mapping[str, "Stage"] = field(default_factory=dict)
    after: Sequence["Stage"] = ()
    params: Sequence[str] = ()
    arguments: Callable[[Plan, Run], dict[str, Any]] = lambda *_: {}
    reads: Callable[[Mapping[str, Any]], Sequence[Path]] = lambda _: ()
    digest: str = ""
    runs_model: bool = False

    @cached_property
    def axes(self) -> list[str]:
        return [axis for _, axis, _, _ in Formatter().parse(self.output) if axis]

    @property
    def upstream(self) -> list["Stage"]:
        return [*self.inputs.values(), *self.after]

    @cached_property
    def lineage(self) -> list["Stage"]:
        """Every stage that this one needs, in an order in which they can run, and then itself."""
        return [*dict.fromkeys(stage for parent in self.upstream for stage in parent.lineage), self]

    def path(self, plan: Plan, run: Run) -> Path:
        return plan.output(self.output.format_map(run.folder_names)).path

    def job(self, plan: Plan, run: Run) -> Job:
        name = self.output.format_map(run.folder_names)
        every = plan.params.model_copy(update={"methods": {run.method: plan.settings(run)}})
        params = every.only(key.format(method=run.method) for key in self.params)
        arguments = self.arguments(replace(plan, params=params), run)
        return Job(
            stage=self.name,
            title=run.describe(self.axes),
            function=self.function,
            arguments={key: stage.path(plan, run) for key, stage in self.inputs.items()} | arguments,
            inputs=[*(stage.path(plan, run) / stage.digest for stage in self.upstream), *self.reads(arguments)],
            output=plan.output(name),
            needs=[stage.path(plan, run) for stage in self.upstream],
            twin=plan.twin.output(name) if plan.twin else None,
            runs_model=self.runs_model,
        )
