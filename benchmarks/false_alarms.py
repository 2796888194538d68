"""Counts the files under some folders that would be taken for secrets. See docs/secrets.md."""

from __future__ import annotations

import argparse
import hashlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from sol_kernel.base.masking import Masker, text_of

MAX_FILE_BYTES = 8 << 20
SHOWN_LINES = 3
SHOWN_WIDTH = 160


def text_files(folders: Iterable[Path]) -> Iterator[tuple[Path, bytes]]:
    """Yield each distinct text file once, with its contents."""
    seen = set()
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.is_symlink() or not path.is_file() or not 0 < path.stat().st_size <= MAX_FILE_BYTES:
                continue
            data = path.read_bytes()
            digest = hashlib.sha256(data).digest()
            if b"\0" not in data and digest not in seen:
                seen.add(digest)
                yield path, data


def altered_lines(text: str, masked: str) -> list[str]:
    """Return each line that masking altered, from a little before the first change."""
    excerpts = []
    for line, masked_line in zip(text.split("\n"), masked.split("\n"), strict=False):
        if line != masked_line:
            pairs = enumerate(zip(line, masked_line, strict=False))
            first_change = next((column for column, (old, new) in pairs if old != new), 0)
            excerpts.append(line[max(0, first_change - SHOWN_WIDTH // 3) :][:SHOWN_WIDTH].strip())
    return excerpts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print the first altered lines of each file, unmasked")
    options = parser.parse_args()

    masker = Masker(environ={})
    masker.find("Load the rules before the clock starts.")
    files = flagged = altered = 0
    megabytes = find_seconds = mask_seconds = 0.0
    for path, data in text_files(options.folders):
        text = text_of(data)
        started = time.process_time()
        found = masker.find(text)
        find_ended = time.process_time()
        masked = masker.mask(text)
        mask_seconds += time.process_time() - find_ended
        find_seconds += find_ended - started
        megabytes += len(data) / 1e6
        files += 1
        flagged += bool(found)
        altered += masked != text
        if masked != text:
            print("flagged" if found else "altered", path)
            if options.show:
                for line in altered_lines(text, masked)[:SHOWN_LINES]:
                    print("   ", line)
    if not files:
        parser.error("the folders hold no text file")
    print(f"{files:,} distinct text files, {megabytes:,.0f} MB")
    print(f"find flags {flagged}, at {megabytes / find_seconds:.0f} MB/s")
    print(f"mask alters {altered}, at {megabytes / mask_seconds:.0f} MB/s")


if __name__ == "__main__":
    main()
