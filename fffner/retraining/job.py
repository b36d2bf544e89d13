from fffner.retraining.candidate import Outcome  # SHIM  # noqa: F401


def retrain(workspace, params, *, force=False, step=lambda _, run: run()):  # type: ignore[no-untyped-def]  # STOPGAP
    from fffner.flows import graphs
    from fffner.pipeline.jobs import Inline

    class Stepping(Inline):
        def _start(self, job):  # type: ignore[no-untyped-def]
            step(job.name, lambda: Inline._start(self, job))

    return graphs.retrain(Stepping(), workspace, params, force=force)
