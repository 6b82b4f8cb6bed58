"""Which changes on disk can matter to some jobs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mr_cli.base.config import absolute
from mr_cli.base.text import is_url
from mr_cli.dependencies.look import PATH_KINDS
from mr_cli.engine.chains import Chains
from mr_cli.inputs.patterns import Matcher, excluded, fixed_folder, included


class Interests(NamedTuple):
    """The paths and globs that the jobs depend on, as the jobs name them."""

    globs: set[tuple[str, str]]  # Each with the folder in which it starts.
    paths: set[str]  # Single files and folders.
    listings: set[str]  # Folders whose list of names matters.
    roots: set[str]
    written: set[str]  # The places that mrun itself writes to.
    inputs: set[tuple[str, tuple[str, ...]]]  # Each job's input folder, with its INPUT.


def interests_of(chains: Chains, files: Iterable[str]) -> Interests:
    found = Interests(set(), set(files), set(), set(), set(), set())
    for stage in chains.stages.values():
        root, place, state = stage.options.root, stage.options.input, stage.layout.folder
        found.roots.add(root)
        found.paths.update([stage.path, state])
        found.written.update([state, stage.options.output, stage.store.segments.place])
        cached = chains.jobs[stage].cached if stage in chains.jobs else {}
        for kind, name in cached:
            if kind in PATH_KINDS:
                path = os.path.normpath(os.path.join(root, name))
                (found.listings if kind == "listing" else found.paths).add(path)
        # The job failed to load, and an edit to any module beside it may mend that.
        if stage not in chains.warm:
            found.globs.add((os.path.dirname(stage.path), "*.py"))
            continue
        settings = chains.jobs[stage].spec.settings
        for glob in (*settings.depends, *(name for kind, name in cached if kind == "glob")):
            start = "/" if os.path.isabs(glob) else root
            found.globs.update([_narrowed(start, glob), _narrowed(start, f"{glob}/**")])
        if not settings.after and not is_url(place):
            found.paths.add(place)
            found.inputs.add((place, settings.input))
            if stage.setup.selection:
                found.globs.add(_narrowed(place, "**/*"))
    return found


class Tree(NamedTuple):
    folder: str
    matcher: Matcher
    deep: bool


class Coverage:
    """The interests by the real paths that events have. Links are resolved once, at the start."""

    def __init__(self, interests: Interests) -> None:
        self._roots = interests.roots
        self._written = set(map(os.path.realpath, interests.written))
        self.paths: set[str] = set()
        self.listings = set(map(os.path.realpath, interests.listings))
        self.trees: list[Tree] = []
        globs: dict[str, list[str]] = {}
        for folder, glob in interests.globs:
            globs.setdefault(folder, []).append(glob)
        for path in (*interests.paths, *interests.listings, *globs):
            self._add_path(path)
        for folder, own in globs.items():
            self._add_tree(Tree(os.path.realpath(folder), Matcher.of(own), _is_deep(own)))
        for place, patterns in interests.inputs:
            self._add_inputs(place, patterns)

    def folders(self) -> dict[str, bool]:
        """The folders to watch, the trees first, each with whether its subfolders count."""
        deep = {tree.folder for tree in self.trees if tree.deep}
        parents = sorted(set(map(os.path.dirname, self.paths)), key=len)
        every = [*(tree.folder for tree in self.trees), *self.listings, *parents]
        return {folder: folder in deep for folder in every}

    def holds(self, path: str, folder: bool) -> bool:
        """Whether the path is a file that a glob matches, or a folder that one enters."""
        for tree in self.trees:
            if path.startswith(f"{tree.folder}/") and not self._is_written(path, tree):
                *parents, name = path[len(tree.folder) + 1 :].split("/")
                matcher: Matcher | None = tree.matcher
                for parent in parents:
                    matcher = matcher and matcher.enter(parent)
                if matcher and (matcher.enter(name) if folder else matcher.file(name)):
                    return True
        return False

    def _is_written(self, path: str, tree: Tree) -> bool:
        inside = (place for place in self._written if place.startswith(f"{tree.folder}/"))
        return within(path, inside)

    def _add_path(self, path: str) -> None:
        """Add a path, and the folders above it that may come, go or be replaced."""
        for step in (path, os.path.realpath(path)):
            while True:
                self.paths.add(absolute(step))
                step = os.path.dirname(step)
                if os.path.isdir(step) and (step in self._roots or not within(step, self._roots)):
                    break

    def _add_inputs(self, place: str, patterns: tuple[str, ...]) -> None:
        tops: dict[str, list[str]] = {}
        for glob in included(patterns):
            tops.setdefault(fixed_folder(glob), []).append(glob)
        for top, globs in tops.items():
            folder = os.path.normpath(os.path.join(place, top))
            self._add_path(folder)
            if matcher := Matcher.of(globs, excluded(patterns)).inside(top):
                deep = _is_deep(_narrowed(place, glob)[1] for glob in globs)
                self._add_tree(Tree(os.path.realpath(folder), matcher, deep))

    def _add_tree(self, top: Tree) -> None:
        """Links are followed here, since watchdog would follow a loop without end."""
        pending, seen = [top], {top.folder}
        while pending:
            self.trees.append(tree := pending.pop())
            for path, inner in self._links(tree.folder, tree.matcher):
                self._add_path(path)
                real = os.path.realpath(path)
                if inner and os.path.isdir(real) and real not in seen and not within(path, [real]):
                    seen.add(real)
                    pending.append(Tree(real, inner, deep=True))

    def _links(self, top: str, matcher: Matcher) -> Iterator[tuple[str, Matcher | None]]:
        """The links that a scan meets, each with the matcher for a folder behind it."""
        pending = [(top, matcher)]
        while pending:
            folder, matcher = pending.pop()
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_file(follow_symlinks=False):
                        inner = matcher.enter(entry.name)
                        if entry.is_symlink():
                            if inner or matcher.file(entry.name):
                                yield entry.path, inner
                        elif inner and entry.path not in self._written:
                            pending.append((entry.path, inner))


def within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def _is_deep(globs: Iterable[str]) -> bool:
    return any("/" in glob or "**" in glob for glob in globs)


def _narrowed(start: str, glob: str) -> tuple[str, str]:
    """The same glob from the deepest folder that it names, so that no other is watched."""
    top = fixed_folder(glob)
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    rest = parts[top.count("/") + 1 :] if top else parts
    if glob.endswith("/") or not parts:
        rest.append("**")
    return os.path.normpath(os.path.join(start, top)), "/".join(rest)
