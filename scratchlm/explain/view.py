"""What the views share: each holds arrays, and can draw them."""

from abc import ABC, abstractmethod

from scratchlm.explain.markup import document, framed, safe


class View(ABC):
    """One section of a page. The last line of a notebook's cell displays it."""

    title: str

    @abstractmethod
    def _body(self) -> str:
        """The HTML under the title."""

    def _document(self) -> str:
        return document(self.title, f"<section><h2>{safe(self.title)}</h2>{self._body()}</section>")

    def _repr_html_(self) -> str:
        return framed(self.title, self._document())

    def __repr__(self) -> str:
        public = ", ".join(name for name in vars(self) if not name.startswith("_"))
        return f"<{type(self).__name__} with {public}>"
