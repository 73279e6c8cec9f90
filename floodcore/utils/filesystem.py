"""Atomic writes of files and directories, temporary directories, and recovery from interrupted writes."""

import errno
import json
import os
import secrets
import shutil
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

TEMPORARY_PREFIX = f".building-{socket.gethostname()}-"  # cluster nodes share directories, but not PIDs


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def get_directory_size_bytes(directory: Path) -> int:
    total_bytes = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):  # deleted by a concurrent job
                total_bytes += os.path.getsize(Path(parent) / name)
    return total_bytes


@contextmanager
def temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden directory in `parent`, then delete it. Its name holds the PID for `recover_interrupted_writes`."""
    parent.mkdir(parents=True, exist_ok=True)
    recover_interrupted_writes(parent)
    # On Windows, `tempfile.mkdtemp` sets an owner-only ACL, which every file renamed out of the directory would keep.
    directory = parent / f"{TEMPORARY_PREFIX}{os.getpid()}-{secrets.token_hex(4)}"
    directory.mkdir()
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces the file `path` only if the block succeeds."""
    with temporary_directory(path.parent) as directory:
        yield directory / path.name
        os.replace(directory / path.name, path)


def write_json(path: Path, value: Any) -> None:
    with atomic_file(path) as new_path:
        new_path.write_text(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")


@contextmanager
def atomic_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory that replaces `directory` only if the block succeeds."""
    with temporary_directory(directory.parent) as staging_directory:
        new_path = staging_directory / "new"
        backup_path = staging_directory / "old" / directory.name
        new_path.mkdir()
        yield new_path
        try:
            if directory.exists():
                backup_path.parent.mkdir()
                directory.rename(backup_path)
            new_path.rename(directory)
        finally:
            _restore_backup(staging_directory)


@contextmanager
def replace_files(directory: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the files `names` in `directory` if the block succeeds.

    `directory` itself stays, since it may be a shell's working directory. An interrupted replacement is
    rolled back before the rename to `committed`, and completed after it.
    """
    with temporary_directory(directory.parent) as staging_directory:
        staged, previous = staging_directory / "new", staging_directory / "previous" / directory.name
        staged.mkdir()
        yield staged
        previous.mkdir(parents=True)
        try:
            for name in names:
                with suppress(FileNotFoundError):
                    (directory / name).rename(previous / name)
            previous.parent.rename(staging_directory / "committed")
        finally:
            _restore_backup(staging_directory)


def move_directory(source: Path, destination: Path) -> None:
    """Replace `destination` with the directory `source` atomically, even across file systems."""
    with atomic_directory(destination) as new_path:
        new_path.rmdir()
        shutil.move(source, new_path)


def remove_directory(directory: Path) -> None:
    """Delete `directory` atomically, by renaming it first. If the rename fails, it is left intact."""
    if not directory.exists():
        return
    try:
        with temporary_directory(directory.parent) as staging_directory:
            directory.rename(staging_directory / "removed")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        shutil.rmtree(directory)  # deletion must work on a full disk


def _move_files(source: Path, destination: Path) -> None:
    """Move JSON files last, because a reader takes the metadata as the sign that `destination` is complete."""
    destination.mkdir(exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.suffix == ".json"):
        path.replace(destination / path.name)


def _restore_backup(staging_directory: Path) -> None:
    """Roll back an interrupted `atomic_directory`, and roll back or complete an interrupted `replace_files`."""
    for previous in staging_directory.glob("previous/*"):
        _move_files(previous, staging_directory.parent / previous.name)
    for committed in staging_directory.glob("committed/*"):
        _move_files(staging_directory / "new", staging_directory.parent / committed.name)
    for backup_path in staging_directory.glob("old/*"):
        if not (staging_directory.parent / backup_path.name).exists():
            backup_path.rename(staging_directory.parent / backup_path.name)


def recover_interrupted_writes(parent: Path) -> None:
    """Recover and delete the temporary directories that terminated processes left in `parent`."""
    for staging_directory in parent.glob(f"{TEMPORARY_PREFIX}*-*"):
        owner_pid = staging_directory.name.removeprefix(TEMPORARY_PREFIX).partition("-")[0]
        if owner_pid.isdigit() and not psutil.pid_exists(int(owner_pid)):
            _restore_backup(staging_directory)
            shutil.rmtree(staging_directory, ignore_errors=True)
