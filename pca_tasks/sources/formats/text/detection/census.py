"""What a column holds, judged from the forms of some of its cells."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, count, islice

import numpy as np

from pca_tasks.sources.formats.text.detection.forms import Form, forms
from pca_tasks.sources.table import Kind

_CELLS_AT_ONCE = 2**15
_MOST_ANSWERS = 20  # to one question of a survey
_FEWEST_MEASUREMENTS = 6  # with fewer distinct cells, "10 mg" is the name of a group


class Census:
    """How many cells of each form were seen in one column. Columns may share one."""

    def __init__(self, seen: Counter[Form]) -> None:
        self.seen = seen
        self.kinds: Counter[Kind] = Counter()
        for found, n_cells in seen.items():
            if found.kind is not Kind.EMPTY:
                self.kinds[found.kind] += n_cells
        self.count = self.kinds.total()
        self.numbers = [found for found in seen if found.kind is Kind.NUMBER or found.decorated]

    def plus(self, cells: Sequence[str], missing: frozenset[str]) -> Census:
        return Census(self.seen + Counter(forms(cells, missing)))

    def n_with(self, trait: Callable[[Form], object]) -> int:
        return sum(n_cells for found, n_cells in self.seen.items() if trait(found))

    @cached_property
    def kind(self) -> Kind:
        if not self.count:
            return Kind.EMPTY
        plain = self.kinds[Kind.NUMBER]
        if 2 * plain >= self.count:
            return Kind.NUMBER
        is_varied = plain or len(self.numbers) >= min(_FEWEST_MEASUREMENTS, self.count)
        if is_varied and plain + self.n_with(lambda found: found.decorated) >= 0.8 * self.count:
            return Kind.NUMBER
        return next((kind for kind, n in self.kinds.items() if 2 * n > self.count), Kind.TEXT)

    @cached_property
    def decimal(self) -> str:
        """The mark that most of the telling cells use, if there are any."""
        return self._commonest(lambda found: found.decimal, among=lambda found: found.decimal)

    @cached_property
    def doubtful(self) -> set[str]:
        return {found.doubtful for found in self.numbers} - {""}

    @property
    def sign(self) -> str:
        return self._commonest(lambda found: found.sign, among=lambda _: True)

    @property
    def has_words(self) -> bool:
        return self.kind is Kind.NUMBER and self.kinds[Kind.NUMBER] < self.count

    @property
    def is_padded(self) -> bool:
        """Whether it is all digits, some with zeros in front."""
        digits = {found.digits for found in self.seen if found.kind is not Kind.EMPTY}
        return "0" in digits and "" not in digits

    @cached_property
    def may_list_answers(self) -> bool:
        """Whether cells such as 1,3 could be two ticked boxes, where 2 is one."""
        others = [found for found in self.numbers if not found.digits]
        if not others or not all(found.cell and found.kind is Kind.NUMBER for found in others):
            return False
        pairs = [found.cell.split(",") for found in others]
        if any(a == b or "0" in (a[0], b[0]) or int(b) > _MOST_ANSWERS for a, b in pairs):
            return False
        if len(pairs) > 2 and all(int(a) < int(b) for a, b in pairs):
            return True
        # One measurement in ten is a whole number.
        return 4 * self.n_with(lambda found: found.digits) >= self.count

    def _commonest(self, trait: Callable[[Form], str], among: Callable[[Form], object]) -> str:
        counts: Counter[str] = Counter()
        for found in filter(among, self.numbers):
            counts[trait(found)] += self.seen[found]
        return max(counts, key=counts.__getitem__, default="")


def take_census(rows: Iterable[list[str]], width: int, missing: frozenset[str]) -> list[Census]:
    """One for each column. Rows of another width are left for the parser to refuse."""
    numbering: defaultdict[Form, int] = defaultdict(count().__next__)
    fitting = (row for row in rows if len(row) == width)
    numbered = []
    while cells := list(chain.from_iterable(islice(fitting, max(_CELLS_AT_ONCE // width, 1)))):
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            found = forms(cells[start : start + _CELLS_AT_ONCE], missing)
            numbered.append(np.fromiter(map(numbering.__getitem__, found), np.int32, len(found)))
        del cells
    if not numbered:
        return [Census(Counter())] * width
    # Even a million columns have few distinct tallies.
    by_column = np.ascontiguousarray(np.sort(np.concatenate(numbered).reshape(-1, width), axis=0).T)
    keys = by_column.view(f"V{by_column[0].nbytes}").ravel()
    _, examples, which = np.unique(keys, return_index=True, return_inverse=True)
    known = list(numbering)
    distinct = [
        Census(Counter({known[number]: n for number, n in Counter(column).items()}))
        for column in by_column[examples].tolist()
    ]
    return [distinct[at] for at in which.tolist()]
