"""A job's code: its class, the definitions that no import can find, and the user's own modules."""

import dis
import importlib.util
import io
import linecache
import os
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import msgspec
import xxhash

from newt_yarn.errors import ProgramError
from newt_yarn.shipping import modules, settings
from newt_yarn.shipping.codec import Codec, Name, is_importable

_SETTING = "setting-{}.pickle"


class Survey:
    """Watches objects go by in a pickler, and notes the code that they need."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        self.definitions: dict[Name, Any] = {}
        self.sources: dict[str, list[str]] = {}

    def __call__(self, found: Any) -> Any:
        if isinstance(found, ModuleType):
            self.imported.add(found.__name__)
        elif isinstance(found, type | FunctionType):
            if is_importable(found):
                self.imported.add(found.__module__)
            elif "<lambda>" not in found.__qualname__ and found.__module__ != "builtins":
                self.definitions.setdefault((found.__module__, found.__qualname__), found)
        elif isinstance(found, CodeType):
            self.imported.update(_imports(found))
            self.sources[found.co_filename] = linecache.getlines(found.co_filename)
        return NotImplemented


def _imports(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


class _Index(msgspec.Struct):
    origins: dict[str, str]
    sources: dict[str, list[str]]
    classes: list[Name]
    """The job's class, after those that it has replaced. Checkpoints may name any of them."""


@dataclass
class Code:
    kind: type[Any]
    codec: Codec
    origins: dict[str, str] = field(default_factory=dict)
    """For each shipped module file, its path here and its path on the client."""


def survey(kind: type[Any]) -> tuple[Code, Survey]:
    """Finds what a class needs. Pass the survey over the job's initial state too, before `pack`."""
    found = Survey()
    try:
        Codec({}).dumps(kind, reducer=found)
    except Exception as error:
        raise ProgramError(
            f"{kind.__name__} cannot be sent to its ranks: it uses a global or class attribute that "
            f"cannot be pickled ({error})"
        ) from None
    return Code(kind, Codec(dict(found.definitions))), found


def pack(code: Code, found: Survey, earlier: bytes | None = None) -> bytes:
    """The code as a zip archive. It keeps the modules and settings of an `earlier` one that it does not replace."""
    files = modules.find(found.imported)
    entries = {f"modules/{inner}": path.read_bytes() for inner, path in files.items()}
    classes: list[Name] = []
    if earlier:
        with zipfile.ZipFile(io.BytesIO(earlier)) as archive:
            entries = {name: archive.read(name) for name in archive.namelist()} | entries
        classes = msgspec.json.decode(entries["index.json"], type=_Index).classes
    entries[f"class-{len(classes)}.pickle"] = Codec({}).dumps((code.kind, code.codec.definitions))
    for place, value in settings.changed(files).items():
        entries[_SETTING.format(".".join(place))] = _pickled_setting(code, place, value)
    classes.append((code.kind.__module__, code.kind.__qualname__))
    _succeed(code, classes[:-1])
    origins = {inner: str(path) for inner, path in files.items()}
    entries["index.json"] = msgspec.json.encode(_Index(origins, found.sources, classes))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in sorted(entries.items()):
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def _pickled_setting(code: Code, place: Name, value: Any) -> bytes:
    try:
        return code.codec.dumps({place: value})
    except Exception as error:
        name = ".".join(place)
        raise ProgramError(f"this process has changed {name}, which cannot be sent with the job ({error})") from None


def load(packed: bytes, folder: Path, *, first: bool = True, beside: Sequence[Path] = ()) -> Code:
    """Unpacks the code into a folder, and imports it. Unless it comes `first`, modules that are at hand win."""
    if not folder.exists():
        draft = tempfile.mkdtemp(dir=folder.parent)
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(draft)
        Path(draft, "modules").mkdir(exist_ok=True)
        for file in beside:  # code often looks for its data next to itself
            with suppress(FileExistsError):
                Path(draft, "modules", file.name).symlink_to(file)
        os.rename(draft, folder)
    index = msgspec.json.decode((folder / "index.json").read_bytes(), type=_Index)
    for name, lines in index.sources.items():  # tracebacks show the lines that were submitted
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    sys.path.insert(0 if first else len(sys.path), str(folder / "modules"))
    kind, definitions = pickle.loads((folder / f"class-{len(index.classes) - 1}.pickle").read_bytes())
    origins = {str(folder / "modules" / inner): origin for inner, origin in index.origins.items()}
    code = Code(kind, Codec(definitions), origins)
    _succeed(code, index.classes[:-1])
    for number in reversed(range(len(index.classes) - 1)):  # for what the new code no longer defines
        if index.classes[number][0] == "__main__":
            with suppress(Exception):
                code.codec.add_aliases(pickle.loads((folder / f"class-{number}.pickle").read_bytes())[1])
    if first:
        for file in sorted(folder.glob(_SETTING.format("*"))):
            settings.apply(code.codec.loads(file.read_bytes()))
    return code


def _succeed(code: Code, replaced: list[Name]) -> None:
    """Has the new code answer to the names of the old, though its file or class may have been renamed."""
    home = code.kind.__module__
    own = {name: found for (module, name), found in code.codec.definitions.items() if module == home}
    if is_importable(code.kind):
        own |= {
            name: found for name, found in vars(sys.modules[home]).items() if getattr(found, "__module__", "") == home
        }
    for module, class_name in replaced:
        code.codec.add_aliases(
            {(module, name): found for name, found in own.items()} | {(module, class_name): code.kind}
        )


def source_digests(kind: type[Any]) -> dict[str, str]:
    """The digests of the installed modules that define a class and its bases, which the archive lacks."""
    names = {base.__module__ for base in kind.__mro__} - {
        "builtins",
        "__main__",
        "newt_yarn.bsp.program",
        "newt_yarn.mapreduce.jobs",
    }
    return {name: digest for name in sorted(names) if not modules.find([name]) and (digest := source_digest(name))}


def source_digest(module: str) -> str | None:
    """It imports nothing but the module's parents."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return None
    with suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec(module)
        return xxhash.xxh3_128_hexdigest(Path(spec.origin).read_bytes()) if spec and spec.origin else None
    return None
