"""Notices of failed or interrupted jobs, stored on disk until the user dismisses them.

A notice is written when its job is queued and removed when the job succeeds, so it remains if the server stops first.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from floodcore.messages.catalog import Message
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem, serialization


@dataclass(frozen=True)
class FailureNotice:
    job_id: str
    title: str
    message: Message


def _get_notice_path(workspace: Workspace, job_id: str) -> Path:
    return workspace.root / "notices" / f"{job_id}.json"


def write_notice(workspace: Workspace, notice: FailureNotice) -> None:
    filesystem.write_json(_get_notice_path(workspace, notice.job_id), serialization.to_json(notice))


def dismiss_notice(workspace: Workspace, job_id: str) -> None:
    _get_notice_path(workspace, job_id).unlink(missing_ok=True)


def read_notices(workspace: Workspace) -> list[FailureNotice]:
    failure_notices = []
    for path in sorted(workspace.root.glob("notices/*.json")):
        with contextlib.suppress(OSError, ValueError):
            failure_notices.append(serialization.from_json(filesystem.read_json(path), FailureNotice))
    return failure_notices
