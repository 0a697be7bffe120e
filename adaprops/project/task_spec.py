"""A task as plain data, for a worker process, a counterexample file and the cache's key."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from adaprops.backends.spec import CPU
from adaprops.base.imports import Address
from adaprops.cases import decode, encode
from adaprops.project.settings import Settings

INCOMPLETE = "its description of the task is incomplete"


class ImportableName(NamedTuple):
    name: str  # in results
    address: Address | None  # None for an object that cannot be imported

    def get_location(self) -> tuple[str, Path]:
        assert self.address is not None
        return self.address.spec, self.address.root


@dataclass(frozen=True)
class TaskSpec:
    optimizer: ImportableName
    check: ImportableName
    reference: ImportableName | None
    settings: Settings  # only values that are plain data

    @property
    def is_importable(self) -> bool:
        return all(part.address for part in (self.optimizer, self.check, self.reference) if part)

    def to_json(self) -> dict[str, Any]:
        """Return the settings that can affect a verdict."""
        settings, objectives = self.settings, self.settings.objectives
        parts = {"optimizer": self.optimizer, "check": self.check, "reference": self.reference}
        return {
            **{key: part and part.name for key, part in parts.items()},
            "dtype": settings.dtype,
            **({"device": settings.device} if settings.device != CPU else {}),
            **({"algorithm": settings.algorithm} if settings.algorithm else {}),
            "profile": settings.profile,
            "seed": settings.seed,
            "vary_options": settings.vary_options,
            "shapes": [list(shape) for shape in settings.shapes],
            "options": encode(settings.options),
            "objectives": _encode_address(objectives) if isinstance(objectives, Address) else None,
            "load": {key: _encode_address(part.address) for key, part in parts.items() if part},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises ValueError if a key is missing or has the wrong type."""
        match data:
            case {
                "optimizer": str(optimizer),
                "check": str(check),
                "reference": str() | None as reference,
                "dtype": str(dtype),
                "profile": str(profile),
                "seed": int(seed),
                "vary_options": bool() | None as vary_options,
                "shapes": list(shapes),
                "options": dict(options),
                "objectives": objectives,
                "load": dict(load),
            }:
                try:
                    return cls(
                        ImportableName(optimizer, _decode_address(load["optimizer"])),
                        ImportableName(check, _decode_address(load["check"])),
                        None
                        if reference is None
                        else ImportableName(reference, _decode_address(load["reference"])),
                        Settings(
                            dtypes=[dtype],
                            device=data.get("device"),
                            algorithm=data.get("algorithm"),
                            profile=profile,
                            seed=seed,
                            vary_options=vary_options,
                            shapes=shapes,
                            options=decode(options),
                            objectives=_decode_address(objectives),
                        ),
                    )
                except KeyError, TypeError:
                    pass
        raise ValueError(INCOMPLETE)


def _encode_address(address: Address | None) -> dict[str, str] | None:
    """Relative to the current directory, so that a file from CI replays in another checkout."""
    if address is None:
        return None
    file, separator, name = address.spec.partition(".py:")
    spec = address.spec
    if separator and Path(file).is_absolute():
        spec = f"{_make_relative(Path(file), address.root)}{separator}{name}"
    return {"spec": spec, "folder": _make_relative(address.root, Path.cwd())}


def _make_relative(path: Path, start: Path) -> str:
    is_same_drive = path.drive == start.drive
    return (Path(os.path.relpath(path, start)) if is_same_drive else path).as_posix()


def _decode_address(data: Any) -> Address | None:
    match data:
        case None:
            return None
        case {"spec": str(spec), "folder": str(directory)}:
            return Address(spec, Path(directory).resolve())
    raise ValueError(INCOMPLETE)
