# SPDX-License-Identifier: GPL-2.0-or-later
"""The one module that changes the machine. A value is on disk before it is changed, so that a kill can be undone."""

import fcntl
import json
import os
import stat
import tempfile
from dataclasses import asdict
from pathlib import Path

from plb_tune import TuneError, say, signals
from plb_tune.controls import KINDS, Control, ControlError

FORMAT = "plb-tune journal"
FORMAT_VERSION = 1


class BusyError(TuneError):
    pass


def default_directory() -> Path:
    if chosen := os.environ.get("PLB_TUNE_RUNTIME_DIR"):
        return Path(chosen)
    if os.geteuid() == 0:
        return Path("/run/plb-tune")
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return Path(runtime, "plb-tune")
    return Path(tempfile.gettempdir(), f"plb-tune-{os.geteuid()}")


def require_own(path: Path, status: os.stat_result) -> None:
    """What we store names commands that we will run."""
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise TuneError(f"others can write to {path}: it must belong to you, and be writable only by you")


def require_regular(path: Path, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise TuneError(f"{path} is not a regular file, and a named pipe (FIFO) or a device could block: remove it")


def read_journal(path: Path) -> tuple[dict[Control, str], bool]:
    """The original values, oldest first, and whether the present ones were left in force on purpose."""
    try:
        require_regular(path, path.stat())
        stored = json.loads(path.read_text())
        if stored["format"] != FORMAT:
            raise ValueError("it is another kind of file")
        if stored["version"] != FORMAT_VERSION:
            raise TuneError(f"{path} has version {stored['version']}: restore with the plb-tune that wrote it")
        originals = {}
        for entry in stored["entries"]:
            if not all(isinstance(text, str) for text in (entry["original"], *entry["control"].values())):
                raise ValueError("an entry holds something other than text")
            originals[KINDS[entry["kind"]](**entry["control"])] = entry["original"]
        return originals, bool(stored["kept"])
    except FileNotFoundError:
        return {}, False
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TuneError(f"{path} is damaged ({error}): put its values back by hand, then remove it") from error


class Journal:
    """Holds its directory's lock until it is closed."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = directory / "journal.json"
        self.lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            require_own(directory, os.fstat(self.lock))
            try:
                fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another plb-tune is using {directory}: wait for it, or stop it") from None
            self.originals, self.kept = read_journal(self.path)
        except BaseException:
            self.close()
            raise
        self.written: dict[Control, str] = {}

    def close(self) -> None:
        os.close(self.lock)

    def save(self, originals: dict[Control, str]) -> None:
        kinds = {kind: name for name, kind in KINDS.items()}
        entries = [
            {"kind": kinds[type(control)], "control": asdict(control), "original": original}
            for control, original in originals.items()
        ]
        if entries:
            draft = self.path.with_suffix(".new")
            draft.unlink(missing_ok=True)
            with draft.open("x") as file:
                json.dump({"format": FORMAT, "version": FORMAT_VERSION, "kept": self.kept, "entries": entries}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
            os.fsync(self.lock)
        else:
            self.path.unlink(missing_ok=True)
        self.originals = originals

    def change(self, control: Control, original: str, value: str) -> None:
        """If the journal cannot be written, this raises OSError and nothing is changed."""
        if control not in self.originals:
            if value == original:
                return
            self.save(self.originals | {control: original})
        if self.written.get(control) != value:
            # A write that fails may have been half done.
            self.written.pop(control, None)
            control.write(value)
            self.written[control] = value

    def keep(self) -> None:
        """Marks the present values as wanted, so that only a restore or the next tuning of the machine ends them."""
        self.kept = True
        self.save(self.originals)

    def restore(self) -> dict[Control, str]:
        """Gives what was put back. What could not be stays in the journal, and is named in the error."""
        with signals.deferred():
            restored, left = self.originals, dict(self.originals)
            errors: dict[Control, ControlError] = {}
            # Twice, since one value can bound another, as the real-time period does the run time.
            for control in [*reversed(left)] * 2:
                if control in left:
                    try:
                        control.write(left[control])
                        del left[control]
                    except ControlError as error:
                        errors[control] = error
            self.written.clear()
            self.kept = False
            self.save(left)
            if left:
                causes = "; ".join(f"{control} to {value} ({errors[control]})" for control, value in left.items())
                raise TuneError(f"cannot put back {causes}: mend that and run plb-tune restore, or remove {self.path}")
        return restored


def recover(directory: Path, even_if_kept: bool) -> dict[Control, str]:
    """Puts back what an earlier run has left."""
    if not (directory / "journal.json").exists():
        return {}
    journal = Journal(directory)
    try:
        restored = journal.restore() if even_if_kept or not journal.kept else {}
    finally:
        journal.close()
    for control, value in restored.items():
        say(f"Put {control} back to {value}.")
    return restored
