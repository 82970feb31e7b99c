"""Rewrite the reference and the manual's printed blocks: `python -m tests.manual.update`."""

from tests.manual import examples, reference


def write(page, text):
    if text != page.read_text(encoding="utf-8"):
        page.write_text(text, encoding="utf-8")
        print(f"updated {page.name}")


if __name__ == "__main__":
    write(reference.PAGE, reference.text())
    for page in examples.PAGES:
        if "```\n\n```text\n" in page.read_text(encoding="utf-8"):
            write(page, examples.with_real_output(page))
