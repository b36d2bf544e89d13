"""Fetches a project's annotations from Label Studio's API, since events can be lost."""

import logging
import os
from dataclasses import dataclass, field
from typing import Self

import httpx
from pydantic import TypeAdapter

from fffner.errors import ConfigError, FffnerError
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.messages import ExportedTask, ProjectFacts
from fffner.serving.studio.projects import Project

logger = logging.getLogger(__name__)

URL_VARIABLE, KEY_VARIABLE = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"
_EXPORT = TypeAdapter(list[ExportedTask])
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
        """A failure is logged, and leaves the stored annotations as they are."""
        try:
            with httpx.Client(base_url=self.url, timeout=_TIMEOUT) as client:
                client.headers["Authorization"] = self._authorization(client)
                _mirror(client, project)
            return
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            reason = f"it answers {status}" + (f". Check {KEY_VARIABLE}" if status in (401, 403) else "")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = f"{type(error).__name__}. Check {URL_VARIABLE}"
        except (ValueError, KeyError, TypeError):  # these messages may quote a text
            reason = f"its answer is not what its API gives. Check {URL_VARIABLE}"
        except FffnerError as error:
            reason = str(error).rstrip(".")
        logger.warning("Cannot catch up on project %d from Label Studio: %s.", project.id, reason)

    def _authorization(self, client: httpx.Client) -> str:
        """A personal access token, which has three parts, is traded for a short-lived one."""
        if self.token.count(".") != 2:
            return f"Token {self.token}"
        traded = client.post("/api/token/refresh/", json={"refresh": self.token}).raise_for_status()
        return f"Bearer {traded.json()['access']}"


def _mirror(client: httpx.Client, project: Project) -> None:
    facts = ProjectFacts.model_validate(client.get(f"/api/projects/{project.id}/").raise_for_status().json())
    if project.created not in (0, facts.created):
        raise FffnerError(f"the project of that id there is not the one in {project.store.folder}")

    def export() -> list[ExportedTask]:
        reply = client.get(f"/api/projects/{project.id}/export", params={"exportType": "JSON"})
        return _EXPORT.validate_python(reply.raise_for_status().json())

    project.store.mirror(export, LabellingConfig.parse(facts.label_config or ""))
