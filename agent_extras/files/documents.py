"""Which files are Office files or PDFs, going by their names."""

TEXTS = (".pdf", ".docx", ".docm", ".dotx", ".dotm", ".doc", ".odt", ".ott")
WORKBOOKS = (".xlsx", ".xlsm", ".xltx", ".xltm", ".xlsb", ".xls", ".ods", ".ots")
SLIDES = (".pptx", ".pptm", ".ppsx", ".potx", ".ppt", ".odp", ".odg")
SUFFIXES = TEXTS + WORKBOOKS + SLIDES


def has_document_name(path: str) -> bool:
    return path[-5:].lower().endswith(SUFFIXES)
