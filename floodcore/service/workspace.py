"""A user's events, maps and fine-tuned models on disk. In a workshop, each user has a separate workspace."""

import contextlib
import os
import re
import secrets
import shutil
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from floodcore.errors import InputError
from floodcore.models.registry import FloodModel, list_models
from floodcore.service.settings import get_settings
from floodcore.utils import filesystem
from floodcore.utils.paths import get_home_directory

TOKEN_PATTERN = re.compile(r"[0-9a-f]{32}")
SAMPLE_ID_PREFIX = "sample~"  # of the ids of maps that all users share
TEMPORARY_LIFETIME_S = 24 * 3600
DOWNLOAD_LIFETIME_S = 3600


@dataclass(frozen=True)
class Workspace:
    root: Path
    token: str = ""  # a workshop user's secret; empty in single-user mode

    @property
    def models_directory(self) -> Path:
        return self.root / "models"

    def load_models(self) -> dict[str, FloodModel]:
        return {model.name: model for model in list_models(self.models_directory)}

    def get_model(self, name: str) -> FloodModel:
        if not (model := self.load_models().get(name)):
            raise InputError("model_not_found", name)
        return model

    def get_result_directory(self, map_id: str) -> Path:
        return (
            get_home_directory() / "samples" if map_id.startswith(SAMPLE_ID_PREFIX) else self.root / "runs"
        ) / map_id

    def compute_used_bytes(self) -> int:
        return filesystem.get_directory_size_bytes(self.root)

    def check_quota(self, subject: str, additional_bytes: float) -> None:
        if self.token and self.compute_used_bytes() + additional_bytes > get_settings().quota_gb * 1e9:
            raise InputError("over_quota", subject, quota_gb=get_settings().quota_gb)

    def check_free_space(self, subject: str, additional_bytes: float) -> None:
        """Raise InputError if writing `additional_bytes` would exceed the quota or the free disk space."""
        self.check_quota(subject, additional_bytes)
        if additional_bytes > shutil.disk_usage(self.root).free:
            raise InputError("disk_full", subject)


def create_work_directory() -> AbstractContextManager[Path]:
    """Return a context manager for the temporary directory of a job or an upload."""
    return filesystem.temporary_directory(get_home_directory() / "scratch")


def remove_orphaned_work_directories() -> None:
    """Remove the work directories of killed processes, such as the extracted dataset of a cancelled job."""
    with contextlib.suppress(OSError):  # another thread may be removing the same directory
        filesystem.recover_interrupted_writes(get_home_directory() / "scratch")


def get_downloads_directory() -> Path:
    """Return the directory of exported files. It is outside every quota, so a full workspace can still export."""
    return get_home_directory() / "downloads"


def _remove_expired_children(parent: Path, lifetime_s: float) -> None:
    for directory in parent.glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - directory.stat().st_mtime > lifetime_s:
                shutil.rmtree(directory, ignore_errors=True)


def remove_expired_directories() -> None:
    """Remove workshop workspaces and exports that have expired, and the temporary directories of killed processes."""
    remove_orphaned_work_directories()
    _remove_expired_children(get_home_directory() / "scratch", TEMPORARY_LIFETIME_S)  # process ids can be reused
    _remove_expired_children(get_home_directory() / "staging", TEMPORARY_LIFETIME_S)  # used by 0.1.0
    _remove_expired_children(get_downloads_directory(), DOWNLOAD_LIFETIME_S)
    if get_settings().is_workshop:
        _remove_expired_children(get_home_directory() / "workshop", get_settings().lifetime_hours * 3600)


def is_known_token(token: str | None) -> bool:
    return bool(token and TOKEN_PATTERN.fullmatch(token) and (get_home_directory() / "workshop" / token).is_dir())


def open_workspace(*tokens: str | None) -> Workspace:
    """Return the single user's workspace or, in a workshop, that of the first known of `tokens`, else a new one."""
    workspace = Workspace(get_home_directory())
    if get_settings().is_workshop:
        token = next(filter(is_known_token, tokens), None) or secrets.token_hex(16)
        workspace = Workspace(get_home_directory() / "workshop" / token, token)
    workspace.root.mkdir(parents=True, exist_ok=True)
    os.utime(workspace.root)
    return workspace
