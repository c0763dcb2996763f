"""Reading a report: its words and data as text, and its layout in a browser."""

import html
import json
import re

from pca_tasks.report import render

_LAYOUT_FAULTS = """() => {
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} px wide`);
  for (const table of document.querySelectorAll("table.wide")) {
    if (table.scrollWidth > table.parentNode.clientWidth + 1) faults.push(`#${table.id} is cut`);
  }
  for (const plot of document.querySelectorAll(".plot")) {
    const frame = plot.getBoundingClientRect();
    const boxes = [...plot.querySelectorAll(".main-svg text, .modebar-group")]
      .map((node) => [node.textContent || "the buttons", node.getBoundingClientRect()])
      .filter(([, box]) => box.width && box.height);
    boxes.forEach(([text, box], at) => {
      const beyond = Math.max(
        frame.left - box.left, box.right - frame.right,
        frame.top - box.top, box.bottom - frame.bottom);
      if (beyond > 1) faults.push(`#${plot.id}: ${text} runs off`);
      for (const [otherText, other] of boxes.slice(0, at)) {
        const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        const down = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
        // A line's box is about two pixels taller than its letters.
        if (Math.min(across, down) > 2) faults.push(`#${plot.id}: ${text} covers ${otherText}`);
      }
    });
  }
  return faults;
}"""


def words(run):
    body = render(run).decode().partition("<body>")[2].partition("<script")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", re.sub("</?bdi>", "", body))).split())


def plotted(run):
    return json.loads(re.search(b'id="data">(.*?)</script>', render(run), re.DOTALL)[1])


def drawn(page):
    """Waits for the plots, and returns their ids."""
    page.wait_for_function("() => !document.querySelector('.plot:not([data-drawn])')")
    return set(page.eval_on_selector_all(".plot:has(.main-svg)", "all => all.map(e => e.id)"))


def layout_faults(page):
    """Sideways scrolling, and text that is cut off or covers other text."""
    return page.evaluate(_LAYOUT_FAULTS)


def texts(page, selector):
    return page.locator(selector).all_text_contents()
