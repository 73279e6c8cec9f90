"""The processor that runs a network."""

from dataclasses import dataclass

from floodcore.utils.concurrency import get_cpu_count

CPU_NAME = "cpu"  # with "cpu:0", Keras on PyTorch copies each new variable, which then receives no gradient


@dataclass(frozen=True)
class Device:
    """A compute device, with its `name` for `keras.device` and a `description` for users."""

    name: str
    description: str

    @property
    def is_gpu(self) -> bool:
        return self.name != CPU_NAME


def get_cpu_device() -> Device:
    return Device(CPU_NAME, "CPU, 1 core" if get_cpu_count() == 1 else f"CPU, {get_cpu_count()} cores")
