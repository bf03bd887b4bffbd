"""Finds a local model's GGUF file, fetching and converting the model the first time."""

import fcntl
import hashlib
import io
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from shellgames.backends.contract import Progress, Report
from shellgames.backends.settings import names_a_path
from shellgames.errors import OperatorError

FORMAT_VERSION = 2  # raise it when the converter's output changes
DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
HUB_SECONDS = 15


def weights_path(name: str, cache: Path) -> Path:
    """Say where a model's GGUF file is, or will be. One of an older format still works."""
    if names_a_path(name) and Path(name).is_file():
        return Path(name)
    stem = _cache_name(name, _folder(name))
    paths = [cache / f"{stem}.v{version}.gguf" for version in range(FORMAT_VERSION, 0, -1)]
    return next(filter(Path.exists, paths), paths[0])


def find_weights(name: str, cache: Path, report: Report) -> Path:
    """Return the GGUF file for a file, a folder or a repository. This may block for minutes."""
    target = weights_path(name, cache)
    if target.exists():
        return target
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with target.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # other replicas and farms share the cache
            if not target.exists():
                _prepare(name, _folder(name), target, report)
    except OSError as error:
        raise OperatorError(
            f"cannot prepare {name} in {cache} ({error}); check the files and the free space"
        ) from None
    except (ValueError, LookupError) as error:
        raise OperatorError(
            f"the files of {name} are damaged ({error!r}); fetch them again"
        ) from None
    return target


def _folder(name: str) -> Path | None:
    return Path(name).resolve() if names_a_path(name) else None


def _cache_name(name: str, folder: Path | None) -> str:
    if folder is None:
        return name.replace("/", "--")
    files = [(str(path), path.stat().st_mtime_ns) for path in sorted(folder.iterdir())]
    return f"{folder.name}-{hashlib.sha256(ascii(files).encode()).hexdigest()[:12]}"


def _prepare(name: str, folder: Path | None, target: Path, report: Report) -> None:
    from shellgames.backends.convert import convert

    download, partial = target.with_suffix(".download"), target.with_suffix(".partial")
    if folder is None:
        _fetch(name, download, report)
    try:
        convert(folder or download, partial, report)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    shutil.rmtree(download, ignore_errors=True)


def _fetch(name: str, folder: Path, report: Report) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars
    from tqdm import tqdm

    from shellgames.backends.convert import check_convertible

    class Relay(tqdm):  # type: ignore[type-arg]  # it is generic only in its stubs
        """Passes the library's progress on, and draws nothing."""

        def __init__(self, **options: Any) -> None:
            options["file"] = io.StringIO()
            super().__init__(**options)

        def display(self, msg: str | None = None, pos: int | None = None) -> Any:
            if self.total:
                report(Progress(f"Fetching {name}", int(self.n), int(self.total)))

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    disable_progress_bars()
    try:
        # This call fails at once without a network, where a download would keep trying.
        info = hub.model_info(name, timeout=HUB_SECONDS)
        for file in DESCRIPTION_FILES:
            hub.hf_hub_download(name, file, revision=info.sha, local_dir=folder)
        check_convertible(folder)
        for file in (sibling.rfilename for sibling in info.siblings or ()):
            if file.endswith(".safetensors") and "/" not in file:
                hub.hf_hub_download(
                    name, file, revision=info.sha, local_dir=folder, tqdm_class=Relay
                )
    except OperatorError:
        raise
    except Exception as error:  # the library lets its HTTP client's own errors through
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise OperatorError(
            f"cannot fetch {name} from Hugging Face ({cause}); check the network and the name, "
            "then run `shellgames model set` to try again"
        ) from None
