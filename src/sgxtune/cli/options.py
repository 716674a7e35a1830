"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

from sgxtune.edl.search import SearchPath

_Result = TypeVar("_Result")


def edl_search_options(command: Callable[..., _Result]) -> Callable[..., _Result]:
    """Add `-I` and `--search-path`, and pass them to the command as `search: SearchPath`."""

    @click.option(
        "-I",
        "include_dirs",
        metavar="DIR",
        multiple=True,
        help="Look for imported EDL files here. The first -I wins.",
    )
    @click.option(
        "--search-path",
        "search_paths",
        metavar="DIR[:DIR...]",
        multiple=True,
        help="The same, in edger8r's order: the last flag wins. Searched after -I.",
    )
    @functools.wraps(command)
    def with_search(
        *args: Any, include_dirs: tuple[str, ...], search_paths: tuple[str, ...], **kwargs: Any
    ) -> _Result:
        return command(*args, search=SearchPath.from_flags(include_dirs, search_paths), **kwargs)

    return with_search
