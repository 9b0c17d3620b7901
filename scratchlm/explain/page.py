"""Views, gathered on one page."""

from collections.abc import Mapping, Sequence
from typing import Any

from scratchlm._support.writing import PathLike, write_file
from scratchlm.explain.markup import document, framed, notice, safe
from scratchlm.explain.view import View


class Page(dict[str, Any]):
    """What `explain` returns: its views by name, as in `page["tokens"].log_probs`.

    `notices` lists what the top of the page tells the reader, such as that the text was cut.
    """

    def __init__(
        self, title: str, groups: Mapping[str, Mapping[str, View]], notices: Sequence[str]
    ) -> None:
        self.title, self.notices = title, list(notices)
        self._groups = groups  # Under the name of the model that they show; "" is the page's own.
        super().__init__(item for group in groups.values() for item in group.items())

    def __missing__(self, name: str) -> None:
        raise KeyError(f"{name!r} is not among this model's views: {', '.join(self)}")

    def __repr__(self) -> str:
        return f"<Page of {', '.join(self)}>"

    def html(self) -> str:
        """The whole page. Without matplotlib, each plot is replaced by a notice."""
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
