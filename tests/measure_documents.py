"""Compares what the model is given of each document in a folder with an independent reading. It is not run in CI.

    python tests/measure_documents.py FOLDER

LibreOffice prints each Office file to a PDF, and poppler's pdftotext reads that, or the PDF itself. A word of theirs
that our text lacks is listed, to be looked at: it may be a loss, or only a page number or an axis label.
"""

import re
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from agent_extras.readers import document_sections

SUFFIXES = (".docx", ".xlsx", ".xlsm", ".xls", ".pptx", ".pptm", ".odt", ".ods", ".odp", ".pdf")
MARKS = re.compile(r"[\^_]\(|~~|[\s()\u00ad-]")


def plain(text):
    return unicodedata.normalize("NFKC", text).lower()


def our_reading(file):
    with file.open("rb") as stream:
        return "".join(line for _, lines in document_sections(stream, file.name) for line in lines)


def independent_reading(file, printed):
    pdf = file if file.suffix == ".pdf" else printed / f"{file.stem}.pdf"
    done = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, encoding="utf-8")
    return None if done.returncode else done.stdout


def compare(file, printed):
    theirs = independent_reading(file, printed)
    try:
        ours = MARKS.sub("", plain(our_reading(file)))
    except Exception as error:
        print(f"{file.name}: refused: {error}")
        return Counter({"refused by both" if theirs is None else "refused": 1})
    if theirs is None:
        return Counter({"read only by us": 1})

    words = set(re.findall(r"[^\W_]{2,}", plain(theirs)))
    missing = sorted(word for word in words if word not in ours)
    if missing:
        print(f"{file.name}: {len(missing)} of {len(words)} words missing: {' '.join(missing[:20])}")
    return Counter({"with words missing" if missing else "whole": 1, "words": len(words), "missing": len(missing)})


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in SUFFIXES:
            files, printed = sorted(folder.rglob(f"*{suffix}")), Path(scratch, suffix)
            if files and suffix != ".pdf":
                command = ["soffice", f"-env:UserInstallation={Path(scratch, 'profile').as_uri()}", "--headless"]
                subprocess.run([*command, "--convert-to", "pdf", "--outdir", printed, *files], capture_output=True)
            totals = sum((compare(file, printed) for file in files), Counter())
            print(f"== {suffix}: {len(files)} files, {dict(totals)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
