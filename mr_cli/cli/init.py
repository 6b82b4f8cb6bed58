"""`mrun init`: copying an example, with the jobs and the sample that it needs."""

import ast
import shlex
import shutil
import sys
from pathlib import Path

from mr_cli.base.errors import UsageError
from mr_cli.base.text import printable

_PACKAGE = Path(__file__).parent.parent


def init(folder: str, example: str, quiet: bool) -> None:
    # A wheel holds the examples inside the package; a checkout, beside it.
    home = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent
    names = sorted(path.stem for path in (home / "jobs").glob("*.py"))
    example = example.removesuffix(".py")
    if example not in names:
        raise UsageError(f"there is no example {example}. The examples are {', '.join(names)}.")
    kept = 0
    for source in sorted(_needed(home / "jobs" / f"{example}.py", home, set())):
        target = Path(folder, source.relative_to(home))
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with source.open("rb") as original, target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
        except FileExistsError:
            kept += 1
    if not quiet:
        lines = [f"The {example} example is ready, with a sample in fs_map/."]
        lines += [f"{kept:,} of its files were there already, and are unchanged."] if kept else []
        lines += ["Next:", *([f"  cd {shlex.quote(folder)}"] if folder != "." else [])]
        lines += [f"  mrun jobs/{example}.py", f"  mrun show {example}"]
        print(printable("\n".join(lines)), file=sys.stderr)


def _needed(path: Path, home: Path, found: set[Path]) -> set[Path]:
    """Add a file or folder, and whatever its code imports or names as AFTER or INPUT."""
    if path.is_dir() and path.name != "__pycache__":
        for inner in path.iterdir():
            _needed(inner, home, found)
    if not path.is_file() or path in found:
        return found
    found.add(path)
    for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
        if isinstance(node, ast.ImportFrom) and node.module:
            top = home / "jobs" / node.module.partition(".")[0]
            _needed(top if top.is_dir() else top.with_suffix(".py"), home, found)
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in ("AFTER", "INPUT"):
            texts = (n.value for n in ast.walk(node.value) if isinstance(n, ast.Constant))
            for text in map(str, texts):
                job, sample = path.parent / text, home / "fs_map" / text.partition("/")[0]
                _needed(job if text.endswith(".py") else sample, home, found)
    return found
