"""Prints the crate's public API, a line for each item, from the pages that `cargo doc` wrote."""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(
    r'<section id="([^"]*)" class="([^"]*)"[^>]*>.*?<h[34] class="code-header">(.*?)</h[34]>', re.DOTALL
)
REEXPORT = re.compile(r"<dt[^>]*><code>(pub use .*?)</code>", re.DOTALL)
# What follows these comes from other crates, or from the page of another item.
FOREIGN = re.compile(r'<h2 id="(?:blanket-implementations|implementors)"')


def plain(markup: str) -> str:
    markup = re.sub(r'<summary class="hideme">.*?</summary>', "", markup).replace('<div class="where">', " ")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("\u24d8", "").split())


def items(page: Path) -> Iterator[str]:
    text = FOREIGN.split(page.read_text(encoding="utf-8"))[0]
    text = re.sub(r'<h2 id="deref-methods.*?(?=<h2 id="trait-implementations")', "", text, flags=re.DOTALL)
    yield from map(plain, DECLARATION.findall(text))
    for anchor, classes, header in HEADER.findall(text):
        is_of_a_trait = "trait-impl" in classes or page.name.startswith("trait.") and not anchor.startswith("impl")
        is_incidental = re.match(r"impl-(Freeze|Unpin|UnsafeUnpin|(Ref)?UnwindSafe|StructuralPartialEq)-", anchor)
        if not is_of_a_trait and not is_incidental:
            yield plain(header)


def main() -> None:
    root = Path(sys.argv[1])
    lines = {
        f"{'::'.join([*page.parent.relative_to(root).parts, page.stem.split('.')[1]])}: {item}"
        for page in root.rglob("*.*.html")
        for item in items(page)
    }
    for page in root.rglob("index.html"):
        module = "::".join(["crate", *page.parent.relative_to(root).parts])
        lines.update(f"{module}: {plain(line)}" for line in REEXPORT.findall(page.read_text(encoding="utf-8")))
    print("\n".join(sorted(lines)))


if __name__ == "__main__":
    main()
