"""Views, gathered on one page."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scratchlm._support.writing import PathLike, write_file
from scratchlm.errors import ScratchlmWarning
from scratchlm.explain.markup import document, framed, notice, safe
from scratchlm.explain.plotting import why_no_plots
from scratchlm.explain.view import View


class Page(Mapping[str, Any]):
    """What `explain` returns: its views by name, as in `page["tokens"].log_probs`.

    `notices` lists what the top of the page tells the reader, such as that the text was cut.
    """

    def __init__(
        self, title: str, groups: Mapping[str, Mapping[str, View]], notices: Sequence[str]
    ) -> None:
        self.title, self.notices = title, list(notices)
        self._groups = groups  # Under the name of the model that they show; "" is the page's own.
        self._views = {name: view for group in groups.values() for name, view in group.items()}

    def __getitem__(self, name: str) -> Any:
        if name not in self._views:
            raise KeyError(f"{name!r} is not among this model's views: {', '.join(self)}")
        return self._views[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return f"<Page of {', '.join(self)}>"

    def html(self) -> str:
        """The whole page. Without matplotlib, each plot is replaced by a notice."""
        if any(hasattr(view, "figure") for view in self.values()) and (reason := why_no_plots()):
            warnings.warn(f"no plots, since {reason}", ScratchlmWarning, stacklevel=2)
        contents, sections = [], []
        for owner, views in self._groups.items():
            lead = f"{safe(owner)}: " if owner else ""
            links = [f'<a href="#{name}">{safe(view.title)}</a>' for name, view in views.items()]
            contents.append(f"<p>{lead}{' · '.join(links)}</p>")
            sections += [
                f'<section id="{name}"><h2>{lead}{safe(view.title)}</h2>{view._body()}</section>'
                for name, view in views.items()
            ]
        top = f"<h1>{safe(self.title)}</h1><nav>{''.join(contents)}</nav>"
        return document(self.title, "\n".join([top, *map(notice, self.notices), *sections]))

    def save(self, path: PathLike) -> None:
        """Write one HTML file, which needs no other and no network."""
        page = self.html().encode()
        write_file(path, lambda file: file.write(page))

    def _repr_html_(self) -> str:
        return framed(self.title, self.html())
