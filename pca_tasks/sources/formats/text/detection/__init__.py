"""Every guess about how a text table is written. `inspection.inspect` calls these in turn.

1. `opening` reads the first rows and chooses the delimiter. An `Excerpt` holds any such rows.
2. `body` takes a few rows that are data for sure, and notes what they have in common. Any other
   line is then judged by how it differs from them.
3. `above` finds the header among the `top` rows, with `subheadings` for the rows of units below it
   and `levels` for names that take several rows.
4. `extent` finds where the rows start and stop, and `below` the notes that follow them.
5. `census` counts the `forms` of each column's cells, and `marks` turns that into the way its
   numbers are written. `survey` reads on where the first rows leave a question open.
6. `totals` and `subtotals` find rows that add up others. `runs` does that without labels, and
   `towering` watches for them during the read.

`words` and `axes` say what single words and series of numbers stand for.
"""
