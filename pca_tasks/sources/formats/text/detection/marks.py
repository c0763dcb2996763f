"""From the census of each column to the notation of its numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

from pca_tasks.config.sections import CsvConfig
from pca_tasks.sources.formats.text.detection.census import Census
from pca_tasks.sources.formats.text.notation import CURRENCIES, Notation, other_mark
from pca_tasks.sources.table import Kind


@dataclass(frozen=True)
class Habits:
    """How a whole table writes its numbers, for the columns that do not show it themselves."""

    csv: CsvConfig
    proven: frozenset[str]  # the decimal marks that numeric columns certainly use
    decimal: str  # the one to assume
    accounts: bool
    flags: bool

    @classmethod
    def of(cls, columns: Iterable[Census], delimiter: str, csv: CsvConfig, flags: bool) -> Habits:
        """`flags` says that something besides the cells shows that they may have status flags."""
        numeric = [census for census in columns if census.kind is Kind.NUMBER]
        proven = proven_marks(numeric, delimiter)
        # Semicolons come with decimal commas so often that 1.234 among them needs proof.
        suspect = delimiter == ";" and not proven and any("." in c.doubtful for c in numeric)
        decimal = _configured_mark(csv) or ("," if proven == {","} or suspect else ".")
        accounts = any(
            found.kind is Kind.NUMBER and (found.minus == "(" or _is_currency(found.sign))
            for census in numeric
            for found in census.numbers
        )
        # One flag alone is more likely a slip of the hand.
        flags = flags or sum(census.n_with(lambda found: found.flagged) for census in numeric) > 1
        return cls(csv, proven, decimal, accounts, flags)

    def notation(self, census: Census) -> Notation:
        """Settings come first, then the column's own evidence, then that of the other columns."""
        if census.kind is Kind.BOOLEAN:
            return Notation(self.decimal, boolean=True)
        decimal = self._mark(census)
        found = Notation.grouped(decimal or self.decimal, self.csv.thousands, census.sign)
        return found._replace(
            thousands=found.thousands if decimal else found.thousands.strip(".,"),
            settled=bool(decimal),
            brackets=all(number.minus != "-" for number in census.numbers),
            accounts=self.accounts,
            flags=self.flags,
        )

    def is_plain(self, census: Census, notation: Notation) -> bool:
        """Whether the cells seen hold nothing but digits and the table's decimal mark."""
        return (
            notation.decimal == self.decimal
            and other_mark(self.decimal) not in census.doubtful
            and not any(
                n.grouped or n.sign or n.decorated or n.minus == "(" for n in census.numbers
            )
        )

    def _mark(self, census: Census) -> str:
        if configured := _configured_mark(self.csv):
            return configured
        if census.may_list_answers and "," not in self.proven:
            return ""
        if decimal := census.decimal:
            # One mistyped 1,5 must be refused, and not turn every 1.234 beside it into 1234.
            is_outvoted = other_mark(decimal) in census.doubtful & self.proven
            return other_mark(decimal) if is_outvoted else decimal
        if len(census.doubtful) == 1 and self.csv.thousands is not None:
            return min(census.doubtful)
        return min(self.proven) if len(census.doubtful) == len(self.proven) == 1 else ""


def proven_marks(columns: Iterable[Census], delimiter: str) -> frozenset[str]:
    return frozenset(
        census.decimal
        for census in columns
        if census.decimal and census.kind is Kind.NUMBER
        if not census.may_list_answers or (delimiter == ";" and _are_halves(census))
    )


def _are_halves(census: Census) -> bool:
    return all(found.cell.endswith(",5") for found in census.numbers if found.cell)


def _is_currency(sign: str) -> bool:
    return bool(sign) and sign in CURRENCIES


def _configured_mark(csv: CsvConfig) -> str:
    return csv.decimal or {",": ".", ".": ","}.get(csv.thousands or "", "")
