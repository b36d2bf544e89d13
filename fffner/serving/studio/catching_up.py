"""Fetches a project's annotations from Label Studio's API, since events can be lost."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import httpx
from pydantic import TypeAdapter

from fffner.errors import ConfigError, FffnerError
from fffner.progress import counted
from fffner.serving.studio.messages import Dated, ExportedTask, ProjectFacts
from fffner.serving.studio.projects import Project

logger = logging.getLogger(__name__)

URL_VARIABLE, KEY_VARIABLE = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"
_TASKS, _ORGANISATIONS = TypeAdapter(list[ExportedTask]), TypeAdapter(list[Dated])
_PAGE_TASKS = 200
_TIMEOUT = httpx.Timeout(120, connect=5)


@dataclass(frozen=True)
class StudioApi:
    """The address comes from the environment and never from a request, so no caller can have the token sent away."""

    url: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        url, token = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, KEY_VARIABLE))
        if not token:
            return None
        if not url.lower().startswith(("http://", "https://")):
            raise ConfigError(f"{KEY_VARIABLE} needs {URL_VARIABLE} beside it, such as http://localhost:8080.")
        if not token.isascii() or not token.isprintable():
            raise ConfigError(f"{KEY_VARIABLE} holds a character that no token has. Copy it again.")
        return cls(url, token)

    def catch_up(self, project: Project) -> None:
        """Set the project aside if it has been deleted, and else fetch its annotations if it `is_behind`.

        A failure leaves the stored annotations as they are. It is logged, and kept in `project.failure`.
        """
        try:
            with httpx.Client(base_url=self.url, timeout=_TIMEOUT) as client:
                client.headers["Authorization"] = self._authorization(client)
                _catch_up(client, project)
            if project.failure and not project.is_deleted:
                logger.info("Project %d has caught up with Label Studio.", project.id)
            project.failure = ""
            return
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            suspect = {401: KEY_VARIABLE, 403: KEY_VARIABLE, 404: URL_VARIABLE}.get(status)
            reason = f"it answers {status}" + (f". Check {suspect}" if suspect else "")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = f"{type(error).__name__}. Check {URL_VARIABLE}"
        except (ValueError, KeyError, TypeError):  # these messages may quote a text
            reason = f"its answer is not what its API gives. Check {URL_VARIABLE}"
        except FffnerError as error:
            reason = str(error).rstrip(".")
        if reason != project.failure:
            logger.warning("Cannot catch up on project %d from Label Studio: %s. Trying again.", project.id, reason)
        project.failure = reason

    def _authorization(self, client: httpx.Client) -> str:
        """A personal access token, which has three parts, is traded for a short-lived one."""
        if self.token.count(".") != 2:
            return f"Token {self.token}"
        traded = client.post("/api/token/refresh/", json={"refresh": self.token}).raise_for_status()
        return f"Bearer {traded.json()['access']}"


def _catch_up(client: httpx.Client, project: Project) -> None:
    reply = client.get(f"/api/projects/{project.id}/")
    if reply.status_code == httpx.codes.NOT_FOUND and _was_there(client, project):
        project.set_aside()
        return
    facts = ProjectFacts.model_validate(reply.raise_for_status().json())
    if project.created not in (0, facts.created):
        raise FffnerError(f"the project of that id there is not the one in {project.store.folder}")
    project.store.note(elsewhere=False)
    if project.is_behind:
        project.is_behind = False  # first, so that a request which comes meanwhile is not lost
        try:
            tasks = counted("Catching up", _annotated_tasks(client, facts), None)
            project.store.mirror(lambda: tasks, project.config(facts.label_config))
        except Exception:
            project.is_behind = True
            raise


def _was_there(client: httpx.Client, project: Project) -> bool:
    """A wrong address answers 404 too, and so does an installation that is newer than the project."""
    organisations = _ORGANISATIONS.validate_python(client.get("/api/organizations/").raise_for_status().json())
    is_older = any(one.created is not None and one.created <= project.created for one in organisations)
    return is_older and not project.store.state.elsewhere


def _annotated_tasks(client: httpx.Client, project: ProjectFacts) -> Iterator[ExportedTask]:
    """From the Data Manager's list, since each export leaves a copy of the project on Label Studio's disk.

    A page starts after the last id, so a task that is deleted meanwhile shifts no other out of the pages.
    """
    # With `review`, Label Studio neither computes the list's columns nor asks for the tasks' predictions.
    params = {"project": str(project.id), "page_size": str(_PAGE_TASKS), "review": "true", "resolve_uri": "false"}
    params |= {"fields": "all", "omit": "predictions,drafts"}
    last = 0
    while True:
        filters = [
            {"filter": f"filter:tasks:{column}", "operator": "greater", "type": "Number", "value": value}
            for column, value in {"id": last, "annotations_ids": 0}.items()
        ]
        query = json.dumps({"filters": {"conjunction": "and", "items": filters}, "ordering": ["tasks:id"]})
        reply = client.get("/api/tasks/", params=params | {"query": query}).raise_for_status()
        tasks = _TASKS.validate_python(reply.json()["tasks"])
        if not tasks and (last or not project.total_annotations_number):
            return
        if not tasks or tasks[0].id <= last:
            raise ValueError("The filters were not understood.")
        yield from tasks
        last = tasks[-1].id
