"""Makes a prompt function from a template file, whose variables are a row's columns."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.defaults import DEFAULT_NAMESPACE

from quoth_core import InputError, Prompt, Provider, prompt
from quoth_core._internal import Output, PromptRunner, compose, given_as, read_text

from .columns import as_identifier, match_columns, match_document, missing_column
from .functions import RowFunction
from .sources import DOCUMENT, Source

_WHOLE_ROW = "row"
_SUPPLIED = {"output_format", "schema", _WHOLE_ROW}


class RowTemplate(RowFunction):
    """A template that is rendered once for each row. It is read once, when this is made."""

    def __init__(
        self,
        path: Path,
        output: Output | None,
        provider: Provider,
        system: str | None = None,
        retries: int = 0,
    ) -> None:
        # The columns travel in one argument, since one may be called `provider` or `session`.
        def ask(columns: dict[str, Any]) -> Any: ...
        async def ask_async(columns: dict[str, Any]) -> Any: ...

        text = read_text(path)
        self._path, self._output = path, output
        self._variables = sorted(_variables_of(text, path, path.parent, {path}))
        from_file: Any = prompt(template=Prompt(path.name, root=path.parent), output_type=output)(
            ask_async if _has_async_calls(provider) else ask
        )
        runner = PromptRunner.of(from_file)
        assert runner is not None
        self._template = runner.compile_template(text)
        super().__init__(
            from_file.with_options(
                template=self._render,
                system=(lambda **_: system) if system else None,
                retries=retries,
            )
        )
        self.files = [path]

    def result_fields(self, found: list[str]) -> list[str]:
        """Return the schema's properties in their order, and then any others that were found."""
        declared = self._output.schema.get("properties", ()) if self._output else ()
        return list(dict.fromkeys([*declared, *found]))

    def check(self, values: dict[str, Any], source: Source) -> None:
        """Render a row, since only that shows whether a variable without a column is needed."""
        try:
            message = compose(self._render, self.arguments(values, source), self._output)
        except jinja2.UndefinedError as error:
            raise missing_column(f"in {self._path}, {error}", values) from None
        except (TypeError, ValueError, ArithmeticError) as error:
            raise InputError(
                f"{self._path} fails on it: {error}. A cell of a CSV file is text, which the "
                "filters int and float turn into a number."
            ) from None
        matched = self._matched(tuple(values), source.is_folder)
        used = {matched[name] for name in self._variables if name in matched}
        if _WHOLE_ROW not in self._variables and not message.media:
            if source.is_folder and DOCUMENT not in used:
                raise InputError(f"{self._path} leaves the text out. Add {{{{ {DOCUMENT} }}}}.")
            if not used:
                raise missing_column(f"{self._path} uses none of the columns", values)

    def arguments(self, values: dict[str, Any], source: Source) -> dict[str, Any]:
        """Return the template's variables as the one argument. A null is empty text."""
        matched = self._matched(tuple(values), source.is_folder)
        columns = {name: "" if values[at] is None else values[at] for name, at in matched.items()}
        if _WHOLE_ROW in self._variables:
            columns.setdefault(_WHOLE_ROW, values)
        return {"columns": columns}

    def _render(self, columns: dict[str, Any], **supplied: Any) -> str:
        return self._template(**supplied | columns)

    def _match(self, columns: tuple[str, ...], is_folder: bool) -> dict[str, str]:
        matched = match_columns(self._variables, columns)
        if is_folder:
            matched = match_document(
                matched, set(self._variables) - _SUPPLIED - {*DEFAULT_NAMESPACE}
            )
        # The others serve an included file whose name is computed, and attach an image or a PDF.
        others = {as_identifier(column): column for column in columns}
        return {name: others[name] for name in others.keys() - _SUPPLIED} | matched


def _variables_of(text: str, path: Path, root: Path, seen: set[Path]) -> set[str]:
    """Return the variables that a template, or one that it includes, does not set itself."""
    environment = jinja2.Environment()
    environment.globals.clear()  # Or a column called `range` would be overlooked.
    tree = environment.parse(text, filename=str(path))
    variables = meta.find_undeclared_variables(tree)
    for name in filter(None, meta.find_referenced_templates(tree)):
        if (included := root / name) not in seen:
            seen.add(included)
            with suppress(FileNotFoundError):  # Rendering says whether it is needed.
                variables |= _variables_of(read_text(included), included, root, seen)
    return variables


def _has_async_calls(provider: Provider) -> bool:
    kind = type(given_as(provider))
    return any(
        getattr(kind, method, None) not in (None, getattr(Provider, method))
        for method in ("acomplete", "astream", "acall")
    )
